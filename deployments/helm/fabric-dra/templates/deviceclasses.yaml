{{- range $name, $class := include "fabric-dra.classes" . | fromJson }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  selectors:
    {{- range $class.selectors }}
    - cel:
        {{- dict "expression" . | toYaml | nindent 8 }}
    {{- end }}
  {{- with $class.config }}
  config:
    - opaque:
        driver: fabric-dra.io
        parameters:
          {{- merge . (dict "apiVersion" "fabric-dra.io/v1alpha1" "kind" "GrantConfig") | toYaml | nindent 10 }}
  {{- end }}
{{- end }}
