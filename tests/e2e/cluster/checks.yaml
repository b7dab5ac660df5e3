apiVersion: memql.io/v1alpha1
kind: Pipeline
metadata:
  name: checks
spec:
  pipeline:
    image: localhost/memql:dev
    stages:
      - name: test
        steps:
          - {name: passes, run: echo fine > report.txt, artifacts: [report.txt]}
          - {name: fails, run: exit 3}
      - name: ship
        steps:
          - {name: blocked, run: echo never}
      - name: tidy
        runAfterFailure: true
        steps:
          - {name: sweep, run: echo swept}
