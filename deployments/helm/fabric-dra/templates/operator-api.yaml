{{- /* The definitions are templates, so that an upgrade changes them too. */}}
{{- if .Values.operator.enabled }}
{{ .Files.Get "generated/crds.yaml" }}
{{- end }}
