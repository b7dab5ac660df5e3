# The routes that every program has. openapi.py adds the constructs and concepts of the loaded one.
openapi: 3.1.0
info:
  title: MemQL
  version: v1
  description: The program that this engine has loaded.
security:
  - bearer: []
paths:
  /v1/concepts:
    get:
      operationId: concepts
      summary: Every concept, and where its data comes from
      responses:
        "200":
          description: The concepts.
          content:
            application/json:
              schema:
                type: object
                required: [result]
                properties:
                  result: {type: array, items: {$ref: "#/components/schemas/Concept"}}
        default: &problem {$ref: "#/components/responses/Problem"}
  /v1/rows/{concept}/{id}:
    parameters: &row
      - {name: concept, in: path, required: true, schema: {type: string}}
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getRow
      summary: A row's newest version
      responses: &one-row
        "200":
          description: The row.
          content:
            application/json:
              schema:
                type: object
                required: [result]
                properties:
                  result: {$ref: "#/components/schemas/Row"}
        default: *problem
    put:
      operationId: putRow
      summary: Merge a payload into a row, with no mutation
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: true}
      responses: *one-row
  /v1/rows/{concept}/{id}/history:
    parameters: *row
    get:
      operationId: history
      summary: A row's versions, oldest first
      parameters: [{$ref: "#/components/parameters/cursor"}]
      responses:
        "200":
          description: A page of versions.
          content:
            application/json:
              schema:
                type: object
                required: [result, cursor]
                properties:
                  result: {type: array, items: {$ref: "#/components/schemas/Version"}}
                  cursor: {$ref: "#/components/schemas/Cursor"}
        default: *problem
  /v1/changes/{concept}:
    get:
      operationId: changes
      summary: Every version of a concept's rows that was committed after the cursor
      parameters:
        - {name: concept, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/cursor"
        - name: wait
          in: query
          schema: {type: number, minimum: 0, maximum: 60, default: 2}
          description: The seconds to wait if there is no change yet. A stream ignores it.
        - name: Last-Event-ID
          in: header
          schema: {type: string}
          description: A cursor, which takes the place of the one in the query.
      responses:
        "200":
          description: >-
            A page of changes, which is empty once the caller has caught up. With
            `Accept: text/event-stream`, an event for each: its `data` is the version, and its `id`
            a cursor. An event named `problem` ends the stream.
          content:
            application/json:
              schema:
                type: object
                required: [result, cursor]
                properties:
                  result: {type: array, items: {$ref: "#/components/schemas/Version"}}
                  cursor: {type: string, description: Where to go on from. Never null.}
            text/event-stream: {schema: {type: string}}
        default: *problem
  /v1/keys:
    get:
      operationId: listKeys
      summary: Every API key, without its secret
      responses:
        "200":
          description: The keys.
          content:
            application/json:
              schema:
                type: object
                required: [result]
                properties:
                  result: {type: array, items: {$ref: "#/components/schemas/Key"}}
        default: *problem
    post:
      operationId: createKey
      summary: Make an API key
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [user, role]
              properties:
                user: {type: string, pattern: "^[\\w.@+|-]{1,200}$"}
                role: {$ref: "#/components/schemas/Role"}
                readOnly: {type: boolean}
                domains: {type: [array, "null"], items: {type: string}, minItems: 1}
      responses:
        "201": &one-key
          description: The key. Only the reply that creates it holds its secret.
          content:
            application/json:
              schema:
                type: object
                required: [result]
                properties:
                  result: {$ref: "#/components/schemas/Key"}
        default: *problem
  /v1/keys/{id}:
    delete:
      operationId: revokeKey
      summary: Stop an API key from working
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200": *one-key
        default: *problem
  /v1/artifacts/{id}:
    get:
      operationId: downloadArtifact
      summary: An artifact's bytes. The reply is cut short if they are not the receipt's
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The bytes. The ETag is their SHA-256.
          content:
            application/octet-stream: {}
        default: *problem
  /inbound/{connector}:
    post:
      operationId: inbound
      summary: A webhook, signed as its Connector says
      security: []
      parameters: [{name: connector, in: path, required: true, schema: {type: string}}]
      requestBody:
        content:
          application/json: {schema: {}}
      responses:
        "202": {description: "It is stored, and will be applied."}
        default: *problem
  /inbound/pipelines/github:
    post:
      operationId: githubEvent
      summary: A GitHub webhook, signed with the webhookSecret of a Pipeline's source
      security: []
      requestBody:
        content:
          application/json: {schema: {}}
      responses:
        "202": {description: "`{runs}`, under `result`: the ids of the runs that stand for it."}
        default: *problem
  /v1/preview:
    post:
      operationId: previewEdit
      summary: What applying an edit would do. For owners; it changes nothing
      requestBody: &edit
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                domains:
                  description: From each domain to its files' text.
                  type: object
                  additionalProperties: {type: object, additionalProperties: {type: string}}
                connectors:
                  description: From each Connector's name to its spec.
                  type: object
                  additionalProperties: {type: object}
      responses:
        "200": {description: "`{concepts, refusals, warnings, changes, reshaped}`, under `result`."}
        default: *problem
  /v1/preview/{concept}:
    post:
      operationId: previewRows
      summary: Validate some of a concept's stored rows against an edit
      parameters:
        - {name: concept, in: path, required: true, schema: {type: string}}
        - {name: cursor, in: query, schema: {type: string}}
      requestBody: *edit
      responses:
        "200": {description: "`{checked, invalid, examples}` under `result`, and a `cursor`."}
        default: *problem
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: An API key or an OIDC token.}
  parameters:
    cursor: {name: cursor, in: query, schema: {type: string}, description: From the page before.}
  responses:
    Problem:
      description: Why the request failed.
      content:
        application/problem+json:
          schema:
            anyOf:
              - $ref: "#/components/schemas/MirrorWriteRefused"
              - $ref: "#/components/schemas/Problem"
  schemas:
    Cursor:
      type: [string, "null"]
      description: Null on the last page.
    Role:
      type: string
      enum: [owner, developer, admin, writer, reader]
    Problem:
      type: object
      required: [status, code, title, detail]
      properties:
        status: {type: integer}
        code: {type: string, description: Stable. The wording of `detail` is not.}
        title: {type: string}
        detail: {type: string}
        field: {type: string, description: The field or argument at fault.}
    MirrorWriteRefused:
      allOf:
        - $ref: "#/components/schemas/Problem"
        - type: object
          required: [code, origin]
          properties:
            code: {const: mirror_write_refused}
            origin: {type: string, description: The connector that alone may write the concept.}
    Concept:
      type: object
      required: [id, dataState, dataOrigin, dataMirroredTo, origin, schema]
      properties:
        id: {type: string}
        dataState: {type: string, enum: [mirror, origin, native]}
        dataOrigin: {type: string, description: Where changes are made.}
        dataMirroredTo: {type: array, items: {type: string}}
        origin:
          type: string
          enum: [core, bundle]
          description: Where its source lives, which says nothing about its data.
        description: {type: string}
        schema: {type: object, additionalProperties: true, description: Its payload's JSON Schema.}
    Row:
      type: object
      required: [id, concept, type, createdAt, createdBy, payload]
      properties:
        id: {type: string}
        concept: {type: string}
        type: {type: string}
        createdAt: {type: string, format: date-time}
        createdBy: {type: string}
        payload: {type: object, additionalProperties: true}
    Version:
      allOf:
        - $ref: "#/components/schemas/Row"
        - type: object
          required: [version]
          properties:
            version: {type: integer}
            retired: {type: boolean}
    Key:
      type: object
      required: [id, user, role]
      properties:
        id: {type: string}
        user: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        readOnly: {type: boolean}
        domains: {type: [array, "null"], items: {type: string}, description: Null for all.}
        declaredBy: {type: [string, "null"], description: The name of its ApiKey resource.}
        key: {type: string}
        createdAt: {type: string, format: date-time}
        revokedAt: {type: [string, "null"], format: date-time}
