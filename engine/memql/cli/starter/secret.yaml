apiVersion: v1
kind: Secret
metadata:
  name: "$connector"
stringData:
  token: the-other-systems-api-token
  webhookSecret: "$webhook_secret"
