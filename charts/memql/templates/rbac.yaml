{{- range list "operator" "engine" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-{{ . }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-{{ . }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-engine
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "memql.labels" . | nindent 4 }}
rules:
  - apiGroups: [memql.io]
    resources: [bundles, connectors, apikeys, pipelines]
    verbs: [list, watch]
  - {apiGroups: [memql.io], resources: [pipelineruns], verbs: [list, watch, delete]}
  - apiGroups: [memql.io]
    resources:
      [bundles/status, connectors/status, apikeys/status, pipelines/status, pipelineruns/status]
    verbs: [update]
  # A step's Job owns its Secret, so the operator needs no right to delete Secrets.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Release.Name }}-webhook-keys]
    verbs: [update]
  # Annotating a pod makes its kubelet refresh the mounted webhook keys at once.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [{{ .Release.Name }}-engine]
    verbs: [get]
  # Only an Event says why a Job cannot create its pod.
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
