{{- $servedBy := dict }}
{{- range $name, $class := include "fabric-dra.classes" . | fromJson }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  {{- with $class.resource }}
  {{- /* Kubernetes would take the newer class, and both are made at once. */}}
  {{- if hasKey $servedBy . }}
    {{- fail (printf "classes: %s and %s both have the extendedResourceName %s; set one to \"\"" (get $servedBy .) $name .) }}
  {{- end }}
  {{- $_ := set $servedBy . $name }}
  extendedResourceName: {{ quote . }}
  {{- end }}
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
{{- if .Values.fake.profile }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: fake-gpu.fabric-dra.io
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  selectors:
    - cel: {expression: device.driver == "fake-gpu.fabric-dra.io"}
{{- end }}
