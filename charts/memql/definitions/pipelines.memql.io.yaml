# Generated from memql.resources by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.memql.io
spec:
  group: memql.io
  scope: Namespaced
  names:
    kind: Pipeline
    plural: pipelines
    categories:
    - memql
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Last run
      type: string
      jsonPath: .status.lastRun.conclusion
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Source
      type: string
      jsonPath: .spec.source.url
      priority: 1
    - name: Run
      type: string
      jsonPath: .status.lastRun.runId
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Stages of commands, each run in a pod, in the order that an installed template chooses.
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
            description: Stages of commands, each run in a pod, in the order that an installed template
              chooses.
            type: object
            properties:
              pipeline:
                type: object
                description: 'The manifest: `image`, `stages` and so on. Without it, each run reads it
                  from `source`.'
                x-kubernetes-preserve-unknown-fields: true
              source:
                required:
                - url
                type: object
                description: The repository that each step gets a checkout of.
                properties:
                  url:
                    description: The git repository.
                    maxLength: 2000
                    type: string
                  branch:
                    maxLength: 255
                    pattern: ^[^\x00-\x20\x7f~^:?*\[\\]+$
                    type: string
                    description: The branch whose pushes run. By default, the repository's own default.
                  path:
                    description: The file whose `pipeline` block is the manifest, unless this resource
                      has one.
                    maxLength: 1000
                    minLength: 1
                    type: string
                  secretRef:
                    required:
                    - name
                    type: object
                    description: 'Holds `token`, `username` and `password`, `appId` and `privateKey`,
                      or `sshKey` and

                      `knownHosts`; and for webhooks, `webhookSecret`.'
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                  poll:
                    description: Looks for new commits every minute, and opens a run for each.
                    type: boolean
                  github:
                    required:
                    - repository
                    type: object
                    description: For pull requests, webhooks and check runs. A github.com URL needs none.
                    properties:
                      repository:
                        description: As `owner/name`.
                        maxLength: 140
                        pattern: ^[-\w]+/\.*[-\w][-.\w]*$
                        type: string
                      apiUrl:
                        description: On GitHub Enterprise Server, `https://HOST/api/v3`.
                        pattern: ^https?://[^\s@]+$
                        type: string
              secrets:
                description: The only secrets that a step may ask for, by the variable that it gets each
                  in.
                maxProperties: 100
                type: object
                additionalProperties:
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: A Secret in this namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    key:
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]+$
                      type: string
                      description: Which of its values. By default, the one named as the variable is.
              imagePullSecrets:
                description: The only Secrets that a step may name as its `imagePullSecret`.
                maxItems: 20
                type: array
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
              channels:
                description: The only channels that a stage may notify.
                maxProperties: 20
                type: object
                additionalProperties:
                  required:
                  - secretRef
                  type: object
                  properties:
                    secretRef:
                      required:
                      - name
                      type: object
                      description: Holds the URL that a notification is posted to.
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        key:
                          description: Which of the Secret's values. By default `url`.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                    format:
                      enum:
                      - slack
                      - discord
                      - json
                      type: string
              timeout:
                description: The ceiling of a whole run, queueing included.
                type: string
              templates:
                description: Each names an installed template, to use instead of the shipped one.
                type: object
                properties:
                  mode:
                    maxLength: 200
                    pattern: ^[A-Za-z_][A-Za-z0-9_.]*$
                    type: string
                  version:
                    maxLength: 200
                    pattern: ^[A-Za-z_][A-Za-z0-9_.]*$
                    type: string
                  notificationOutcome:
                    maxLength: 200
                    pattern: ^[A-Za-z_][A-Za-z0-9_.]*$
                    type: string
                  notificationCopy:
                    maxLength: 200
                    pattern: ^[A-Za-z_][A-Za-z0-9_.]*$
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
              refusals:
                description: Why the manifest in this resource cannot run.
                type: array
                items:
                  required:
                  - code
                  - message
                  type: object
                  properties:
                    code:
                      type: string
                    message:
                      type: string
                    scope:
                      type: string
                      description: The stage, or `stage/step`, that is at fault.
              lastRun:
                required:
                - runId
                - phase
                - event
                - createdAt
                type: object
                properties:
                  runId:
                    type: string
                  phase:
                    enum:
                    - queued
                    - in_progress
                    - completed
                    type: string
                  conclusion:
                    enum:
                    - success
                    - failure
                    - cancelled
                    - refused
                    type: string
                  event:
                    type: string
                  sha:
                    type: string
                  createdAt:
                    type: string
            default:
              observedGeneration: -1
