apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "memql.selector" . | nindent 4 }}
    memql.io/role: bff
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if .Values.workers.enabled }}
    - {name: grpc, port: 8081, targetPort: 8081, appProtocol: kubernetes.io/h2c}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-api
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      memql.io/role: bff
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}-api
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - secretName: {{ .tlsSecretName | quote }}
      hosts: {{ list .host | compact | toJson }}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          {{- range .paths }}
          - path: {{ . | quote }}
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}-api, port: {name: http}}
          {{- end }}
{{- end }}
{{- end }}
