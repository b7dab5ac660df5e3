# For localstripe, a stand-in for Stripe that runs on port 8420.
apiVersion: v1
kind: Secret
metadata:
  name: stripe
stringData:
  apiKey: sk_test_example
  webhookSecret: whsec_example
---
apiVersion: memql.io/v1alpha1
kind: Connector
metadata:
  name: stripe
spec:
  type: http
  secretRef: {name: stripe}
  http:
    baseUrl: http://127.0.0.1:8420/v1
    auth: {bearer: apiKey}
    webhook: {scheme: stripe, topic: type, record: data.object}
    domains:
      - concept: v1:billing:customer     # no versionField: Stripe has none, so events are refetched
        fields:
          name: name
          email: email
          signedUp: created              # epoch seconds
          location.city: address.city
          location.country: address.country
        gone: deleted                    # Stripe answers 200 for a deleted customer
        topics:
          upsert: [customer.created, customer.updated]
          retire: [customer.deleted]
        list:
          path: /customers?limit=25
          records: data
          lastId: {param: starting_after}
          more: has_more
        get: {path: "/customers/{id}"}
        reconcileEvery: 1h
      - concept: v1:billing:plan
        fields: {name: nickname, cents: amount}   # what reconcile compares
        get: {path: "/plans/{id}"}
        reconcileEvery: 1h
        push:
          encoding: form
          create:
            path: /plans
            body:
              id: id
              nickname: name
              amount: cents
              currency: "'eur'"          # a JMESPath literal
              interval: "'month'"
              product.name: name
          update:
            method: POST
            path: /plans/{id}
            body: {nickname: name}
          retire: {path: "/plans/{id}"}
