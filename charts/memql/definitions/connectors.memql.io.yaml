# Generated from memql.resources by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectors.memql.io
spec:
  group: memql.io
  scope: Namespaced
  names:
    kind: Connector
    plural: connectors
    categories:
    - memql
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .spec.type
    - name: Bound
      type: string
      jsonPath: .status.conditions[?(@.type=="Bound")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Paused
      type: string
      jsonPath: .spec.paused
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
        description: An outside system that concepts can name in `@origin` and `@mirroredTo`.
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
            description: An outside system that concepts can name in `@origin` and `@mirroredTo`.
            required:
            - type
            type: object
            properties:
              type:
                description: Which kind of connector serves it.
                maxLength: 63
                minLength: 1
                type: string
              secretRef:
                required:
                - name
                type: object
                description: The Secret in this namespace that holds its credentials.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
              paused:
                description: Stops its work. Writes and webhooks are still accepted, and wait.
                type: boolean
              http:
                required:
                - baseUrl
                type: object
                description: For the type `http`.
                properties:
                  baseUrl:
                    description: Every request goes to this host, and every path is under it.
                    maxLength: 2000
                    type: string
                  auth:
                    type: object
                    properties:
                      bearer:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                        description: The key of the Secret that holds a bearer token.
                      basic:
                        required:
                        - username
                        type: object
                        properties:
                          username:
                            description: A key of the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          password:
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                            description: A key of the Secret. Without it, the password is empty.
                      header:
                        required:
                        - name
                        - value
                        type: object
                        properties:
                          name:
                            maxLength: 200
                            pattern: ^[-A-Za-z0-9_.]+$
                            type: string
                          value:
                            description: A key of the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          prefix:
                            description: Text that goes before the value, with its trailing space.
                            maxLength: 2000
                            pattern: ^[ -~]*$
                            type: string
                      oauth:
                        description: The OAuth 2 client-credentials grant.
                        required:
                        - tokenUrl
                        - clientId
                        - clientSecret
                        type: object
                        properties:
                          tokenUrl:
                            maxLength: 2000
                            type: string
                          clientId:
                            description: A key of the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          clientSecret:
                            description: A key of the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          params:
                            description: More parameters for the token request, such as scope or audience.
                            type: object
                            additionalProperties:
                              type: string
                          credentialsIn:
                            description: Where the token request carries the client's id and secret.
                            enum:
                            - header
                            - body
                            type: string
                  headers:
                    description: Sent with every request. Credentials belong in auth.
                    type: object
                    additionalProperties:
                      maxLength: 2000
                      pattern: ^[ -~]*$
                      type: string
                  timeout:
                    description: For one page, one record or one push.
                    type: string
                  concurrency:
                    description: The most pushes in flight, and likewise fetches.
                    maximum: 256
                    minimum: 1
                    type: integer
                  throttled:
                    maxLength: 2000
                    type: string
                    description: True of a successful reply whose body says to slow down.
                  failed:
                    maxLength: 2000
                    type: string
                    description: True of a successful reply whose body says that the request failed.
                  webhook:
                    description: Webhooks, signed with the Secret's webhookSecret or its previousWebhookSecret.
                    required:
                    - scheme
                    type: object
                    properties:
                      scheme:
                        enum:
                        - hmac-sha256-hex
                        - hmac-sha256-base64
                        - github
                        - shopify
                        - stripe
                        - standard-webhooks
                        type: string
                      signatureHeader:
                        maxLength: 200
                        pattern: ^[-A-Za-z0-9_.]+$
                        type: string
                        description: For the two hmac schemes.
                      signaturePrefix:
                        description: 'For the two hmac schemes: text before the signature, such as sha256=.'
                        maxLength: 2000
                        pattern: ^[ -~]*$
                        type: string
                      timestampHeader:
                        maxLength: 200
                        pattern: ^[-A-Za-z0-9_.]+$
                        type: string
                        description: 'For the two hmac schemes: holds epoch seconds, and what is signed
                          is timestamp.body.'
                      replayWindow:
                        description: How far a signed timestamp may be from now.
                        type: string
                      topicHeader:
                        maxLength: 200
                        pattern: ^[-A-Za-z0-9_.]+$
                        type: string
                        description: The header that names the event.
                      topic:
                        maxLength: 2000
                        type: string
                        description: Selects the event's name in the body. With topicHeader too, the topic
                          is header.name.
                      record:
                        description: Selects the record, or a list of them, in the body.
                        maxLength: 2000
                        type: string
                  domains:
                    description: One for each concept that names this connector.
                    type: array
                    items:
                      required:
                      - concept
                      type: object
                      properties:
                        concept:
                          description: A concept's id, such as v1:shop:product.
                          maxLength: 253
                          minLength: 1
                          type: string
                        id:
                          description: Selects a record's id. A list, such as "[repo, number]", makes
                            a composite id.
                          maxLength: 2000
                          type: string
                        fields:
                          type: object
                          description: From each field, or nested.field, to its selector. By default,
                            every field by its name.
                          additionalProperties:
                            maxLength: 2000
                            type: string
                        versionField:
                          type: string
                          description: The mapped field that rises with each change at the origin.
                        record:
                          maxLength: 2000
                          type: string
                          description: Selects this domain's record in a webhook, in place of webhook.record.
                        where:
                          maxLength: 2000
                          type: string
                          description: True of the records that belong in the mirror.
                        gone:
                          maxLength: 2000
                          type: string
                          description: True of a record that the origin still shows although it is deleted.
                        topics:
                          description: What each event means. In a topic, * stands for any text. Other
                            events are ignored.
                          type: object
                          properties:
                            upsert:
                              description: The event holds the whole record.
                              type: array
                              items:
                                type: string
                            refetch:
                              description: The event only names the record, so it is fetched with get.
                                Wins over upsert.
                              type: array
                              items:
                                type: string
                            retire:
                              description: The record was deleted. Wins over the other two.
                              type: array
                              items:
                                type: string
                        list:
                          description: Reads every record. With no kind of paging, it follows a Link header
                            if there is one.
                          required:
                          - path
                          type: object
                          properties:
                            path:
                              maxLength: 2000
                              type: string
                            records:
                              description: Selects the list of records in the reply.
                              maxLength: 2000
                              type: string
                            cursor:
                              required:
                              - param
                              - next
                              type: object
                              properties:
                                param:
                                  maxLength: 200
                                  minLength: 1
                                  type: string
                                next:
                                  description: Selects the next page's cursor in the reply. None ends
                                    the listing.
                                  maxLength: 2000
                                  type: string
                            lastId:
                              required:
                              - param
                              type: object
                              properties:
                                param:
                                  maxLength: 200
                                  minLength: 1
                                  type: string
                                value:
                                  maxLength: 2000
                                  type: string
                                  description: Selects what to send from the page's last record. By default,
                                    its id.
                            page:
                              required:
                              - param
                              type: object
                              properties:
                                param:
                                  maxLength: 200
                                  minLength: 1
                                  type: string
                                first:
                                  maximum: 1
                                  minimum: 0
                                  type: integer
                            offset:
                              required:
                              - param
                              type: object
                              properties:
                                param:
                                  maxLength: 200
                                  minLength: 1
                                  type: string
                            nextUrl:
                              maxLength: 2000
                              type: string
                              description: Selects the next page's URL in the reply.
                            more:
                              maxLength: 2000
                              type: string
                              description: 'Selects true or false in the reply: whether another page follows.'
                            since:
                              description: How to ask only for the records that changed.
                              required:
                              - param
                              type: object
                              properties:
                                param:
                                  maxLength: 200
                                  minLength: 1
                                  type: string
                                format:
                                  enum:
                                  - rfc3339
                                  - epoch
                                  - epochMillis
                                  type: string
                        get:
                          description: Reads one record. 404 and 410 mean that there is none.
                          required:
                          - path
                          type: object
                          properties:
                            path:
                              description: May hold {id}, any {field} of the concept and, for a pushed
                                concept, {remoteId}.
                              maxLength: 2000
                              type: string
                            record:
                              description: Selects the record in the reply.
                              maxLength: 2000
                              type: string
                        pollEvery:
                          type: string
                          description: How often to list what changed. Needs list.since.
                        reconcileEvery:
                          type: string
                          description: How often to compare every record.
                        push:
                          description: Either a path that takes MemQL's envelope, or the API's own requests.
                          type: object
                          properties:
                            path:
                              maxLength: 2000
                              type: string
                            batch:
                              maximum: 10000
                              minimum: 1
                              type: integer
                              description: 'With path: the most entries in one request.'
                            create:
                              required:
                              - path
                              type: object
                              properties:
                                path:
                                  description: May hold {id}, {remoteId} and any {field} of the concept.
                                  maxLength: 2000
                                  type: string
                                method:
                                  enum:
                                  - POST
                                  - PUT
                                  - PATCH
                                  - DELETE
                                  type: string
                                  description: By default POST to create, PUT to update and DELETE to
                                    retire.
                                body:
                                  type: object
                                  description: From each key to a selector over the row's fields and id.
                                    By default, the payload.
                                  additionalProperties:
                                    maxLength: 2000
                                    type: string
                                remoteId:
                                  maxLength: 2000
                                  type: string
                                  description: Selects, in the reply, the id that the other system chose.
                                    By default, the row's id.
                                repeatable:
                                  description: The server honours Idempotency-Key, so an uncertain create
                                    needs no read-back.
                                  type: boolean
                            update:
                              required: &id001
                              - path
                              type: object
                              properties:
                                path:
                                  description: May hold {id}, {remoteId} and any {field} of the concept.
                                  maxLength: 2000
                                  type: string
                                method:
                                  enum: &id002
                                  - POST
                                  - PUT
                                  - PATCH
                                  - DELETE
                                  type: string
                                  description: By default POST to create, PUT to update and DELETE to
                                    retire.
                                body:
                                  type: object
                                  description: From each key to a selector over the row's fields and id.
                                    By default, the payload.
                                  additionalProperties:
                                    maxLength: 2000
                                    type: string
                            retire:
                              required: *id001
                              type: object
                              description: Without it, a retired row is sent as an update.
                              properties:
                                path:
                                  description: May hold {id}, {remoteId} and any {field} of the concept.
                                  maxLength: 2000
                                  type: string
                                method:
                                  enum: *id002
                                  type: string
                                  description: By default POST to create, PUT to update and DELETE to
                                    retire.
                                body:
                                  type: object
                                  description: From each key to a selector over the row's fields and id.
                                    By default, the payload.
                                  additionalProperties:
                                    maxLength: 2000
                                    type: string
                            find:
                              description: The read-back before an uncertain create is repeated. If the
                                ids are ours, get will do.
                              required:
                              - path
                              type: object
                              properties:
                                path:
                                  description: May hold {id}, any {field} of the concept and, for a pushed
                                    concept, {remoteId}.
                                  maxLength: 2000
                                  type: string
                                record:
                                  description: Selects the record in the reply.
                                  maxLength: 2000
                                  type: string
                                remoteId:
                                  description: Selects the other system's id in the record.
                                  maxLength: 2000
                                  type: string
                            encoding:
                              description: Of the bodies of create, update and retire.
                              enum:
                              - json
                              - form
                              type: string
              postgres:
                type: object
                description: For the type `postgres`.
                properties:
                  uri:
                    description: The key of the Secret that holds the connection URI.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  timeout:
                    description: For one statement.
                    type: string
                  domains:
                    description: One for each concept that names this connector.
                    type: array
                    items:
                      description: A mirror is read from the table, and an origin is pushed to it. Names
                        are case-sensitive.
                      required:
                      - concept
                      - table
                      type: object
                      properties:
                        concept:
                          description: A concept's id, such as v1:shop:product.
                          maxLength: 253
                          minLength: 1
                          type: string
                        table:
                          description: A table or view, as name or schema.name.
                          maxLength: 127
                          pattern: ^[^.\x00]+(\.[^\x00]+)?$
                          type: string
                        key:
                          description: 'The columns that make a row''s id. To push: one column, with a
                            unique index.'
                          maxItems: 8
                          minItems: 1
                          type: array
                          items:
                            maxLength: 63
                            pattern: ^[^\x00]+$
                            type: string
                        fields:
                          type: object
                          description: From each field to its column. By default, every field by its name.
                          additionalProperties:
                            maxLength: 63
                            pattern: ^[^\x00]+$
                            type: string
                        versionField:
                          type: string
                          description: The mapped field that rises with each change at the origin.
                        gone:
                          maxLength: 63
                          pattern: ^[^\x00]+$
                          type: string
                          description: A column that marks a deleted row by being neither null, false
                            nor 0.
                        changedAt:
                          maxLength: 63
                          pattern: ^[^\x00]+$
                          type: string
                          description: The column that holds the time of a row's last change.
                        pollEvery:
                          type: string
                          description: How often to read the rows that changed. Needs changedAt.
                        reconcileEvery:
                          description: How often to compare every row.
                          type: string
                        pageSize:
                          maximum: 10000
                          minimum: 1
                          type: integer
                        retire:
                          description: What pushing a retired row does to the table's row.
                          enum:
                          - delete
                          - update
                          type: string
              shopify:
                required:
                - shop
                type: object
                description: For the type `shopify`.
                properties:
                  shop:
                    description: The store's permanent domain, such as acme.myshopify.com.
                    maxLength: 253
                    type: string
                  auth:
                    description: Whether the Secret holds clientId and clientSecret, or a static accessToken.
                    enum:
                    - clientCredentials
                    - accessToken
                    type: string
                  webhookUrl:
                    maxLength: 2000
                    type: string
                    description: The public URL of /inbound/NAME. With it, the store's subscriptions are
                      kept for you.
                  pollEvery:
                    description: How often to ask for what changed.
                    type: string
                  reconcileEvery:
                    description: How often to compare every record and price.
                    type: string
                  baseUrl:
                    maxLength: 2000
                    type: string
                    description: Where to reach the store, if through a proxy.
              settings:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: For a type that a plug-in provides.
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
              domains:
                type: array
                items:
                  description: The health of one concept in one direction. `memql sync status` shows more.
                  required:
                  - conceptId
                  - direction
                  type: object
                  properties:
                    conceptId:
                      type: string
                    direction:
                      type: string
                    paused:
                      type: boolean
                    backfillStatus:
                      type: string
                    lastInboundAt:
                      type: string
                    lastReconcileAt:
                      type: string
                    driftCount:
                      type: integer
                    outboxDepth:
                      type: integer
                    deadLetterCount:
                      type: integer
                    lastError:
                      type: string
              lastHandled:
                description: From `backfill` and `reconcile` to the value of that annotation which was
                  last acted on.
                type: object
                additionalProperties:
                  type: string
            default:
              observedGeneration: -1
