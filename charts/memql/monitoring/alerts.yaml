# The chart puts the release's namespace for $namespace, and links each alert to its runbook.
#
# Every bff reports the same state, so each rule reduces replicas to one series before it compares.
# An alert then fires once, and keeps its clock when a pod is replaced.
groups:
  - name: memql.installation
    rules:
      - alert: MemqlSilent
        expr: absent(memql_database_up{namespace="$namespace"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No bff pod is being scraped, so no alert about sync can fire.

      - alert: MemqlDatabaseDown
        expr: max by (namespace) (memql_database_up{namespace="$namespace"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No bff pod can read the database in time.

      - alert: MemqlEngineNotReady
        expr: max by (namespace, pod) (memql_engine_ready{namespace="$namespace"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pod {{ $labels.pod }} has no program that it can serve.

      - alert: MemqlRequestsFailing
        expr: |
          sum by (namespace) (rate(memql_http_requests_total{namespace="$namespace", route=~"/(v1|inbound)/.*", status=~"5.."}[5m]))
          / sum by (namespace) (rate(memql_http_requests_total{namespace="$namespace", route=~"/(v1|inbound)/.*"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API calls and webhooks are answered with a 5xx."

      - alert: MemqlLongTransaction
        expr: max by (namespace) (memql_oldest_transaction_seconds{namespace="$namespace"}) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open for {{ $value | humanizeDuration }}, which slows every queue.

      - alert: MemqlOperatorStalled
        expr: |
          time() - max by (namespace) (memql_operator_reconciled_timestamp_seconds{namespace="$namespace"}) > 120
          or absent(memql_operator_reconciled_timestamp_seconds{namespace="$namespace"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No operator is at work, so changes to Bundles, Connectors and Secrets wait.

      - alert: MemqlResourceRefused
        expr: max by (namespace, kind, name) (memql_resource_ready{namespace="$namespace", reason=~"Refused|EngineRefused"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} is refused.

      - alert: MemqlResourceNotReady
        expr: max by (namespace, kind, name) (memql_resource_ready{namespace="$namespace", reason!~"Refused|EngineRefused|DatabaseUnavailable"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} is not ready.

  - name: memql.sync
    rules:
      - alert: MemqlDrainDown
        expr: max by (namespace, connector) (memql_connector_drain_up{namespace="$namespace"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No drain serves {{ $labels.connector }}, so none of its data moves.

      - alert: MemqlConnectorUnbound
        expr: max by (namespace, connector) (memql_connector_bound{namespace="$namespace"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} lacks its credentials or its Connector."

      - alert: MemqlOutboxStalled
        expr: |
          max by (namespace, connector, concept) (memql_outbox_lag_seconds{namespace="$namespace"}) > 300
          unless on (connector, concept) memql_sync_paused{namespace="$namespace"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A change to {{ $labels.concept }} has waited {{ $value | humanizeDuration }} for {{ $labels.connector }}.

      - alert: MemqlOutboxDead
        expr: max by (namespace, connector, concept) (memql_outbox_dead_entries{namespace="$namespace"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Changes to {{ $labels.concept }} that will not reach {{ $labels.connector }} unless retried: {{ $value }}."

      - alert: MemqlOutboxParked
        expr: max by (namespace, connector, concept) (memql_outbox_parked_entries{namespace="$namespace"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has no way to push {{ $labels.concept }}."

      - alert: MemqlMirrorStale
        expr: |
          max by (namespace, connector, concept) (memql_mirror_age_seconds{namespace="$namespace"})
          > 2 * max by (namespace, connector, concept) (memql_mirror_interval_seconds{namespace="$namespace"})
          unless on (connector, concept) memql_sync_paused{namespace="$namespace"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.concept }} was last checked against {{ $labels.connector }} {{ $value | humanizeDuration }} ago."

      - alert: MemqlMirrorSetAside
        expr: max by (namespace, connector, concept) (memql_mirror_set_aside_records{namespace="$namespace"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.connector }} that do not fit {{ $labels.concept }}: {{ $value }}."

      - alert: MemqlWebhooksStalled
        expr: |
          max by (namespace, connector) (memql_inbound_lag_seconds{namespace="$namespace"}) > 300
          unless on (connector) min by (connector) (memql_sync_paused{namespace="$namespace"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A webhook from {{ $labels.connector }} has waited {{ $value | humanizeDuration }} to be applied.

      # Dead webhooks are kept for good, so this is about new ones.
      - alert: MemqlWebhooksDead
        expr: |
          max by (namespace, connector) (memql_inbound_dead_requests{namespace="$namespace"})
          - min by (namespace, connector) (min_over_time(memql_inbound_dead_requests{namespace="$namespace"}[1h]))
          > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Webhooks from {{ $labels.connector }} that were given up on in the last hour: {{ $value }}."

      - alert: MemqlDrift
        expr: max by (namespace, connector, concept) (memql_sync_drifted_rows{namespace="$namespace"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Rows of {{ $labels.concept }} that differed from {{ $labels.connector }} at the last reconcile: {{ $value }}."

      - alert: MemqlSyncFailing
        expr: |
          max by (namespace, connector, concept) (memql_sync_failing{namespace="$namespace"}) == 1
          unless on (connector) memql_connector_bound{namespace="$namespace"} == 0
          unless on (connector, concept) memql_sync_paused{namespace="$namespace"} == 1
          unless on (connector, concept) memql_outbox_dead_entries{namespace="$namespace"} > 0
          unless on (connector, concept) memql_outbox_parked_entries{namespace="$namespace"} > 0
          unless on (connector, concept) memql_mirror_set_aside_records{namespace="$namespace"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} keeps failing on {{ $labels.concept }}."

      - alert: MemqlSyncPaused
        expr: max by (namespace, connector, concept) (memql_sync_paused{namespace="$namespace"}) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is still paused for {{ $labels.concept }}."

  - name: memql.workflows
    rules:
      - alert: MemqlScheduleNotFiring
        expr: max by (namespace, name) (memql_schedule_overdue_seconds{namespace="$namespace"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.name }} was due {{ $value | humanizeDuration }} ago.

      # A pod's first failure starts a series at 1, which `increase` would not count.
      - alert: MemqlScheduleFailing
        expr: |
          group by (namespace, name) (
            increase(memql_runs_total{namespace="$namespace", status="failed"}[15m]) > 0
            or memql_runs_total{namespace="$namespace", status="failed"}
              unless last_over_time(memql_runs_total{namespace="$namespace", status="failed"}[1h] offset 15m)
          )
          and on (name) memql_schedule_overdue_seconds{namespace="$namespace"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A run of the schedule {{ $labels.name }} has failed.

      - alert: MemqlEventsStalled
        expr: max by (namespace) (memql_event_lag_seconds{namespace="$namespace"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An event has waited {{ $value | humanizeDuration }} for its automation.

      - alert: MemqlPipelineStalled
        expr: >-
          max by (namespace, pipeline) (memql_pipeline_oldest_run_seconds{namespace="$namespace", phase="queued"}) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A run of the Pipeline {{ $labels.pipeline }} has been queued for {{ $value | humanizeDuration }}.

      - alert: MemqlEffectUncertain
        expr: max by (namespace) (memql_effects_uncertain{namespace="$namespace"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Effects that may or may not have happened: {{ $value }}."

      - alert: MemqlArtifactsNearlyFull
        expr: >-
          max by (namespace) (memql_artifact_volume_used_ratio{namespace="$namespace"}) > 0.9
          or max by (namespace) (memql_artifact_quota_used_ratio{namespace="$namespace"}) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Storage for artifacts is {{ $value | humanizePercentage }} full.
