apiVersion: memql.io/v1alpha1
kind: Pipeline
metadata:
  name: careful
spec:
  pipeline:
    workflow: ci.oneAtATime
    image: localhost/memql:dev
    stages:
      - name: migrate
        steps:
          - {name: orders, run: echo done}
          - {name: invoices, run: echo a column is missing; exit 1}
          - {name: refunds, run: echo never reached}
