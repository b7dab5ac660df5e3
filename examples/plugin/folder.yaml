apiVersion: memql.io/v1alpha1
kind: Connector
metadata:
  name: folder
spec:
  type: folder
  settings: {path: files}
