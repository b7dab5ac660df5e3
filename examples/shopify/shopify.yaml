apiVersion: v1
kind: Secret
metadata:
  name: shopify
stringData:
  clientId: example-client-id
  clientSecret: example-client-secret
---
apiVersion: memql.io/v1alpha1
kind: Connector
metadata:
  name: shopify
spec:
  type: shopify
  secretRef: {name: shopify}
  shopify:
    shop: your-store.myshopify.com
    webhookUrl: https://memql.example.com/inbound/shopify
