apiVersion: v2
name: memql
description: An operator and engine that keeps a business's data in PostgreSQL
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
