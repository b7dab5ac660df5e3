apiVersion: v1
kind: Secret
metadata:
  name: site-hosting
stringData:
  token: example-token
---
apiVersion: memql.io/v1alpha1
kind: Pipeline
metadata:
  name: site
spec:
  secrets:
    HOSTING_TOKEN: {name: site-hosting, key: token}
  pipeline:
    workflow: runPipelineGraph
    image: localhost/memql:dev
    stages:
      - name: lint
        steps:
          - {name: words, run: echo no typos}
      - name: build
        steps:
          - name: pages
            run: |
              mkdir public
              echo "<h1>Version ${MEMQL_VERSION:-unreleased}</h1>" > public/index.html
            artifacts: [public]
      - name: publish
        needs: [lint, build]
        on: [release]
        steps:
          - name: upload
            run: echo "uploading $MEMQL_VERSION with $HOSTING_TOKEN"
            secrets: [HOSTING_TOKEN]
            timeout: 5m
