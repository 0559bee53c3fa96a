{{- define "fabric-dra.monitoringMetadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- merge (dict) (.Values.monitoring.labels | default dict) (include "fabric-dra.labels" . | fromYaml) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fabric-dra
  {{- include "fabric-dra.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fabric-dra.driverSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: health
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- if .Values.operator.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fabric-dra-operator
  {{- include "fabric-dra.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fabric-dra
      app.kubernetes.io/component: operator
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fabric-dra
  {{- include "fabric-dra.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- if .Values.operator.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fabric-dra-operator
  {{- include "fabric-dra.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/operator-alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fabric-dra
  {{- include "fabric-dra.monitoringMetadata" . | nindent 2 }}
    {{- if not (hasKey (.Values.monitoring.labels | default dict) "grafana_dashboard") }}
    grafana_dashboard: "1"
    {{- end }}
data:
  fabric-dra.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
