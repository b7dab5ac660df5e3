# docs/operations/install.md describes each value.

image:
  repository: localhost/memql
  tag: dev
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  # Turn this off for every release in a cluster but the first.
  install: true

database:
  # A Secret with the key `uri`, as CloudNativePG writes it. Without one, `bundled` is used.
  secretName: ""
  # A Secret with the key `ca.crt`. With one, the server's certificate and name are verified.
  caSecretName: ""
  # One PostgreSQL instance, with no replica and no backup.
  bundled:
    size: 10Gi
    storageClassName: ""
    parameters:
      max_connections: 200
      shared_buffers: 256MB
    resources:
      requests: {cpu: 100m, memory: 512Mi}
    nodeSelector: {}
    tolerations: []
    affinity: {}

operator:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 160Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Each role (bff, agent, planner, drain, ...) takes these keys, and gets the rest from `default`.
roles:
  default:
    replicas: 1
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 1Gi}
    nodeSelector: {}
    tolerations: []
    affinity: {}
    # Secrets whose keys are settings of this role alone.
    envSecrets: []
    # Runs the role even while nothing needs it.
    always: false
  # The pods of pipeline steps. `resources` is for the command, and for each service.
  step:
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 4Gi}

# docs/pipelines/pipeline-steps.md describes these.
steps:
  # How many run at the same time, over all pipelines.
  atOnce: 32
  # How long a step may wait for a node or for room in a quota.
  scheduleSeconds: 600
  # How long an image may go on failing to pull.
  pullSeconds: 60
  # Runs commands and services as their image's user, root included: Pod Security `baseline`.
  imageUser: false

# docs/pipelines/artifacts.md describes these.
artifacts:
  # Claimed when something first needs it, and kept on uninstall. `roles.artifacts` places its pod.
  volume:
    size: 20Gi
    storageClassName: ""
  # With a `url`, such as s3://bucket/prefix, there is no volume.
  s3:
    url: ""
    # For a service other than AWS.
    endpoint: ""
    region: us-east-1
    # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    secretName: ""

# Settings for every engine, such as MEMQL_SYNC_OUTBOX_MAX_ATTEMPTS.
env: {}
# Secrets whose keys are further settings.
envSecrets: []

# How long a webhook key is still accepted after it leaves its Connector's Secret.
webhookKeyGraceSeconds: 60

workers:
  # Opens port 8081 of the API Service, which workers dial over gRPC.
  enabled: false

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}
  # Keep only /inbound to take webhooks without exposing the API.
  paths: [/v1, /inbound]

networkPolicy:
  # Only the operator and the engines may reach the bundled database, and a pipeline's steps
  # reach nothing private.
  enabled: true
  # If given, only these peers may reach the engines.
  enginesFrom: []
  # More peers that may reach the bundled database, such as a dashboard that reads SQL views.
  databaseFrom: []
  # More peers that steps may reach, such as a git server or a registry on a private address.
  stepsTo: []

# docs/reference/metrics.md describes these. The first two need the Prometheus Operator's CRDs.
monitoring:
  podMonitor:
    enabled: false
    interval: 30s
  alerts:
    enabled: false
    # The names of alerts to leave out.
    without: []
    # Where your copy of the runbooks is published.
    runbookUrl: docs/operations/runbooks.md
  # For the PodMonitor and the rules, if your Prometheus selects them by label.
  labels: {}
  dashboard:
    enabled: false
    # What Grafana's sidecar looks for.
    labels: {grafana_dashboard: "1"}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
