apiVersion: v1
kind: ConfigMap
metadata:
  name: fabric-dra-driver
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "fabric-dra.driverConfig" . | nindent 4 }}
