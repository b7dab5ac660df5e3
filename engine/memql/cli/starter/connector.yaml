apiVersion: memql.io/v1alpha1
kind: Connector
metadata:
  name: "$connector"
spec:
  type: http
  secretRef: {name: "$connector"}
  http:
    # Until the commented lines are in use, this only takes webhooks and calls nobody.
    baseUrl: http://127.0.0.1:8099
    auth: {bearer: token}
    webhook:
      scheme: hmac-sha256-hex
      signatureHeader: X-Signature
      topic: event
      record: data
    domains:
      - concept: v1:$domain:customer
        fields: {name: name, updatedAt: updated_at}
        versionField: updatedAt
        topics:
          upsert: [customer.created, customer.updated]
          retire: [customer.deleted]
        # list: {path: /customers, records: items, cursor: {param: after, next: next}}
        # get: {path: "/customers/{id}"}
        # reconcileEvery: 1h
      # - concept: v1:$domain:task
      #   push: {path: /tasks}
