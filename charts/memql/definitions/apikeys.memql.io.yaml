# Generated from memql.resources by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apikeys.memql.io
spec:
  group: memql.io
  scope: Namespaced
  names:
    kind: ApiKey
    plural: apikeys
    categories:
    - memql
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: User
      type: string
      jsonPath: .spec.user
    - name: Role
      type: string
      jsonPath: .spec.role
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Id
      type: string
      jsonPath: .status.id
      priority: 1
    - name: Secret
      type: string
      jsonPath: .spec.secretRef.name
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: An API key that works for as long as this resource and its Secret say so.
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
            description: An API key that works for as long as this resource and its Secret say so.
            required:
            - user
            - role
            - secretRef
            type: object
            properties:
              user:
                description: The user id that it acts as.
                type: string
              role:
                enum:
                - owner
                - developer
                - admin
                - writer
                - reader
                type: string
              readOnly:
                description: Whatever its role, it changes nothing.
                type: boolean
              domains:
                maxItems: 100
                minItems: 1
                type: array
                description: The only domains that it reaches. By default, all.
                items:
                  maxLength: 253
                  pattern: ^[^\x00-\x1f]+$
                  type: string
              secretRef:
                required:
                - name
                type: object
                description: The Secret in this namespace that holds the key's text, of at least 32 characters.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  key:
                    description: Which of the Secret's values. By default `key`.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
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
              id:
                type: string
                description: As `memql key list` shows it. It changes with the key's text and with this
                  spec.
            default:
              observedGeneration: -1
