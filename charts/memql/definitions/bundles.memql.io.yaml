# Generated from memql.resources by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.memql.io
spec:
  group: memql.io
  scope: Namespaced
  names:
    kind: Bundle
    plural: bundles
    categories:
    - memql
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Domain
      type: string
      jsonPath: .status.domain
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Digest
      type: string
      jsonPath: .status.digest
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: One domain of .memql source, from inline files, ConfigMaps, or both.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            description: One domain of .memql source, from inline files, ConfigMaps, or both.
            type: object
            properties:
              files:
                description: From a file's path inside the domain to its text.
                type: object
                additionalProperties:
                  type: string
              configMaps:
                description: ConfigMaps in this namespace. Each of their keys is a file.
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
              domain:
                maxLength: 253
                minLength: 1
                type: string
                description: By default the Bundle's name, with `-` as `_`.
              views:
                description: Concepts whose live rows analysts can read in SQL, each as `<domain>.<concept>`.
                type: array
                items:
                  type: string
              exposeRestricted:
                description: Those of `views` that may show every row to every analyst, despite their
                  `@rowAuthz`.
                type: array
                items:
                  type: string
          status:
            type: object
            properties:
              observedGeneration:
                description: The generation that this status describes.
                type: integer
              conditions:
                description: '`Ready` is always there. `Stalled` is there while a person has to act.'
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                      format: date-time
              domain:
                type: string
                description: The domain that this Bundle holds.
              digest:
                type: string
                description: Of the source last accepted, which is what `concepts` and `schedules` describe.
              concepts:
                type: array
                items:
                  required:
                  - id
                  - dataState
                  - dataOrigin
                  - dataMirroredTo
                  type: object
                  properties:
                    id:
                      type: string
                    dataState:
                      enum:
                      - mirror
                      - origin
                      - native
                      type: string
                    dataOrigin:
                      type: string
                    dataMirroredTo:
                      type: array
                      items:
                        type: string
              schedules:
                type: array
                items:
                  required:
                  - name
                  - schedule
                  type: object
                  properties:
                    name:
                      type: string
                    schedule:
                      type: string
                    node:
                      type: string
                      description: The role that runs it, if it is placed.
                    lease:
                      type: string
              readerRole:
                type: string
                description: The PostgreSQL role that can read its views.
              refusals:
                description: Why this generation was not accepted.
                type: array
                items:
                  required:
                  - code
                  - message
                  - file
                  - line
                  - column
                  type: object
                  properties:
                    code:
                      type: string
                    message:
                      type: string
                    file:
                      description: Empty when no single file is at fault.
                      type: string
                    line:
                      description: From 1, or 0 when no single line is at fault.
                      type: integer
                    column:
                      type: integer
            default:
              observedGeneration: -1
