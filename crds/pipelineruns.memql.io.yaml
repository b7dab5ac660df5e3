# Generated from memql.resources by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelineruns.memql.io
spec:
  group: memql.io
  scope: Namespaced
  names:
    kind: PipelineRun
    plural: pipelineruns
    categories:
    - memql
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Pipeline
      type: string
      jsonPath: .spec.pipeline
    - name: Conclusion
      type: string
      jsonPath: .status.conclusion
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Run
      type: string
      jsonPath: .status.runId
      priority: 1
    - name: Commit
      type: string
      jsonPath: .status.sha
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: One run of a Pipeline.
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
            description: One run of a Pipeline.
            required:
            - pipeline
            type: object
            x-kubernetes-validations:
            - message: only cancel can change; create another PipelineRun
              rule: has(self.pipeline) == has(oldSelf.pipeline) && (!has(self.pipeline) || self.pipeline
                == oldSelf.pipeline) && has(self.event) == has(oldSelf.event) && (!has(self.event) ||
                self.event == oldSelf.event) && has(self.sha) == has(oldSelf.sha) && (!has(self.sha) ||
                self.sha == oldSelf.sha) && has(self.tag) == has(oldSelf.tag) && (!has(self.tag) || self.tag
                == oldSelf.tag)
            properties:
              pipeline:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              event:
                description: What the run is for, which selects its stages. By default `push`.
                enum:
                - pull_request
                - merge_group
                - push
                - release
                type: string
              sha:
                maxLength: 40
                pattern: ^[0-9a-f]{40}$
                type: string
                description: The commit, in full. By default, the head of the source's branch, or the
                  tag's commit.
              tag:
                maxLength: 255
                pattern: ^[^\x00-\x20\x7f~^:?*\[\\]+$
                type: string
                description: For a release.
              cancel:
                description: Stops the run.
                type: boolean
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
              runId:
                type: string
                description: As `memql pipeline show` and `logs` take it.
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
                description: Set once the run is over.
              sha:
                type: string
              attempt:
                type: integer
              refusals:
                description: What ended the run, if not a step.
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
              steps:
                type: array
                items:
                  required:
                  - key
                  - status
                  type: object
                  properties:
                    key:
                      type: string
                    status:
                      enum:
                      - pending
                      - running
                      - succeeded
                      - failed
                      - cancelled
                      - skipped
                      type: string
                    code:
                      type: string
                      description: Why it did not succeed, or was skipped.
                    message:
                      type: string
                      description: The same in words, or what a running step is waiting for.
                    exitCode:
                      type: integer
                    startedAt:
                      type: string
                    finishedAt:
                      type: string
              startedAt:
                type: string
              finishedAt:
                type: string
            default:
              observedGeneration: -1
