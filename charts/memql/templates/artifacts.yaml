{{- /* The operator starts the pod, and claims its volume, once something needs them. */}}
{{- if not .Values.artifacts.s3.url }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-artifacts
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "memql.selector" . | nindent 4 }}
    memql.io/role: artifacts
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if and .Values.networkPolicy.enabled .Values.networkPolicy.enginesFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-artifacts
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      memql.io/role: artifacts
  ingress:
    - ports: [{port: http}]
      from:
        - podSelector:
            matchLabels:
              {{- include "memql.selector" . | nindent 14 }}
              app.kubernetes.io/component: engine
{{- end }}
{{- else if not .Values.artifacts.s3.secretName }}
{{- fail "artifacts.s3.url needs artifacts.s3.secretName" }}
{{- end }}
