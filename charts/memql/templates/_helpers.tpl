{{- define "memql.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "memql.selector" -}}
app.kubernetes.io/name: memql
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "memql.labels" -}}
{{ include "memql.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A StatefulSet's name has room for 52 characters. */}}
{{- define "memql.database" -}}
{{ .Release.Name | trunc 43 | trimSuffix "-" }}-database
{{- end }}

{{/* What the chart's own pods share. Takes the root context and the workload's values. */}}
{{- define "memql.pod" -}}
{{- $root := first . -}}
enableServiceLinks: false
securityContext: {{ toJson $root.Values.podSecurityContext }}
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
{{ pick (last .) "nodeSelector" "tolerations" "affinity" | toYaml }}
{{- end }}

{{- define "memql.container" -}}
{{- $root := first . -}}
image: {{ include "memql.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext: {{ toJson $root.Values.securityContext }}
resources: {{ toJson (last .).resources }}
{{- end }}

{{/* Helm reads every number as a float, and would print a large one with an exponent. */}}
{{- define "memql.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* The settings of the operator and the engines, as a JSON object. */}}
{{- define "memql.env" -}}
{{- $env := dict }}
{{- if .Values.database.caSecretName }}
{{- $env = dict "PGSSLMODE" "verify-full" "PGSSLROOTCERT" "/etc/memql/database/ca.crt" }}
{{- end }}
{{- if .Values.workers.enabled }}
{{- $_ := set $env "MEMQL_EFFECT_WORKER_ADDRESS" "0.0.0.0:8081" }}
{{- end }}
{{- range $name, $value := .Values.env }}
{{- $_ := set $env $name (include "memql.text" $value) }}
{{- end }}
{{- toJson $env }}
{{- end }}

{{/* What the operator needs to render workloads: see memql_operator/installation.py. */}}
{{- define "memql.installation" -}}
release: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
pullPolicy: {{ .Values.image.pullPolicy }}
pullSecrets: {{ toJson .Values.image.pullSecrets }}
databaseSecret: {{ .Values.database.secretName | default (include "memql.database" .) | quote }}
bundledDatabase: {{ empty .Values.database.secretName }}
caSecret: {{ .Values.database.caSecretName | quote }}
env: {{ include "memql.env" . }}
{{ pick .Values "roles" "steps" "artifacts" "envSecrets" "webhookKeyGraceSeconds" | toYaml }}
{{ pick .Values "podSecurityContext" "securityContext" | toYaml }}
{{- end }}
