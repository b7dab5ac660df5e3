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
    # Steps upload their artifacts.
    - ports: [{port: http}]
      from:
        - podSelector:
            matchLabels:
              {{- include "memql.selector" . | nindent 14 }}
              memql.io/role: step
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-steps
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      memql.io/role: step
  policyTypes: [Ingress, Egress]
  egress:
    # At any address, since clusters differ in where their DNS is.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 8080}]
      to:
        - podSelector:
            matchLabels:
              {{- include "memql.selector" . | nindent 14 }}
              memql.io/role: bff
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
        {{- range .Values.networkPolicy.stepsTo }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
