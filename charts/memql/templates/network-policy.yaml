{{- if and .Values.networkPolicy.enabled (not .Values.database.secretName) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "memql.database" . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      memql.io/role: database
  ingress:
    - ports: [{port: postgresql}]
      from:
        - podSelector:
            matchLabels:
              {{- include "memql.selector" . | nindent 14 }}
              memql.io/role: operator
        - podSelector:
            matchLabels:
              {{- include "memql.selector" . | nindent 14 }}
              app.kubernetes.io/component: engine
        {{- range .Values.networkPolicy.databaseFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- if and .Values.networkPolicy.enabled .Values.networkPolicy.enginesFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-engines
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      app.kubernetes.io/component: engine
  ingress:
    - ports: [{port: http}{{ if .Values.workers.enabled }}, {port: 8081}{{ end }}]
      from: {{ toJson .Values.networkPolicy.enginesFrom }}
{{- end }}
