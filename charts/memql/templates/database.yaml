{{- if not .Values.database.secretName }}
{{- $name := include "memql.database" . }}
{{- $bundled := .Values.database.bundled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "memql.selector" . | nindent 4 }}
    memql.io/role: database
  ports:
    - {name: postgresql, port: 5432, targetPort: postgresql}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  # An upgrade must not restart the only instance. Delete the pod when an outage suits you.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      {{- include "memql.selector" . | nindent 6 }}
      memql.io/role: database
  template:
    metadata:
      labels:
        {{- include "memql.selector" . | nindent 8 }}
        memql.io/role: database
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      {{- include "memql.pod" (list . $bundled) | nindent 6 }}
      containers:
        - name: postgres
          {{- include "memql.container" (list . $bundled) | nindent 10 }}
          command: [python, -m, memql_operator.postgres]
          args:
            {{- range $parameter, $value := $bundled.parameters }}
            - {{ printf "--%s=%s" $parameter (include "memql.text" $value) | quote }}
            {{- end }}
          ports:
            - {name: postgresql, containerPort: 5432}
          readinessProbe:
            tcpSocket: {port: postgresql}
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /var/lib/memql}
            - {name: password, mountPath: /etc/memql/database, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: password, secret: {secretName: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $bundled.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $bundled.size | quote }}}
{{- end }}
