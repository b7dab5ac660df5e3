{{- $monitoring := .Values.monitoring }}
{{- $labels := include "memql.labels" . | fromYaml }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.labels $labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "memql.selector" . | nindent 6 }}
    matchExpressions:
      - {key: memql.io/role, operator: NotIn, values: [database]}
  podMetricsEndpoints:
    - port: http
      interval: {{ $monitoring.podMonitor.interval }}
{{- end }}

{{- if $monitoring.alerts.enabled }}
{{- $file := .Files.Get "monitoring/alerts.yaml" | replace "$namespace" .Release.Namespace | fromYaml }}
{{- $unmatched := $monitoring.alerts.without }}
{{- range $group := $file.groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $monitoring.alerts.runbookUrl (lower .alert)) }}
{{- if has .alert $monitoring.alerts.without }}
{{- $unmatched = without $unmatched .alert }}
{{- else }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- if $unmatched }}
{{- fail (printf "monitoring.alerts.without names %s, which is no alert; see docs/operations/runbooks.md" (first $unmatched)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.labels $labels | toJson }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard.enabled }}
{{- $dashboard := .Files.Get "monitoring/dashboard.json" | fromJson }}
{{- /* One Grafana may serve several installations. */}}
{{- $_ := set $dashboard "uid" (printf "memql-%s" (sha256sum .Release.Namespace | trunc 12)) }}
{{- $_ := set $dashboard "title" (printf "MemQL / %s" .Release.Namespace) }}
{{- $namespace := dict "name" "namespace" "type" "constant" "hide" 2 "query" .Release.Namespace }}
{{- $_ := set $dashboard.templating "list" (list (first $dashboard.templating.list) $namespace) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.dashboard.labels $labels | toJson }}
data:
  memql-{{ .Release.Namespace }}.json: {{ toJson $dashboard | quote }}
{{- end }}
