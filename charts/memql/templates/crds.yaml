{{- /* Templated, because `helm upgrade` never touches a chart's crds/ directory. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $kept := dict "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" $kept) | toYaml }}
{{- end }}
{{- end }}
