{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- $labels := .spec.template.metadata.labels }}
{{- $other := get $labels "app.kubernetes.io/instance" }}
{{- if and (eq (get $labels "memql.io/role") "operator") (ne $other $.Release.Name) }}
{{- fail (printf "the MemQL release %s already serves this namespace; install into another" $other) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      memql.io/role: operator
  template:
    metadata:
      labels:
        {{- include "memql.labels" . | nindent 8 }}
        memql.io/role: operator
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      {{- include "memql.pod" (list . .Values.operator) | nindent 6 }}
      containers:
        - name: operator
          {{- include "memql.container" (list . .Values.operator) | nindent 10 }}
          args: [python, -m, memql_operator]
          env:
            # On its own, so that tools which rewrite image references find it.
            - {name: OPERATOR_IMAGE, value: {{ include "memql.image" . | quote }}}
            - name: OPERATOR_INSTALLATION
              value: {{ include "memql.installation" . | fromYaml | toJson | quote }}
            {{- range $name, $value := include "memql.env" . | fromJson }}
            - {name: {{ $name | quote }}, value: {{ $value | quote }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.database.caSecretName }}
            - {name: database-ca, mountPath: /etc/memql/database, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with .Values.database.caSecretName }}
        - name: database-ca
          secret:
            secretName: {{ . | quote }}
            items: [{key: ca.crt, path: ca.crt}]
            optional: true
        {{- end }}
