{{- if .Values.operator.enabled }}
{{- $selector := dict "app.kubernetes.io/name" "fabric-dra" "app.kubernetes.io/component" "operator" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fabric-dra-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  replicas: {{ .Values.operator.replicas | int }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge $selector (.Values.operator.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fabric-dra-operator
      enableServiceLinks: false
      {{- include "fabric-dra.placement" (merge (pick .Values "imagePullSecrets") .Values.operator) | nindent 6 }}
      containers:
        - name: operator
          image: {{ include "fabric-dra.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
          command: [fabric-operator]
          args:
            - --namespace={{ include "fabric-dra.backendNamespace" . }}
            - {{ include "fabric-dra.arg" (print "--probe-image=" (.Values.operator.probeImage | default (include "fabric-dra.image" .))) }}
            {{- range .Values.imagePullSecrets }}
            - {{ include "fabric-dra.arg" (print "--probe-pull-secret=" .name) }}
            {{- end }}
            - --in-use-grace={{ .Values.operator.inUseGrace | default "2m" }}
            - --own-namespace={{ .Release.Namespace }}
            - --cache-interval={{ .Values.operator.cacheInterval | default "15s" }}
            - --health-address=:8081
            - --metrics-address=:8080
            {{- if .Values.monitoring.tenantNames }}
            - --metrics-tenant-names
            {{- end }}
            - --v={{ .Values.operator.logVerbosity | int }}
          ports:
            - {name: health, containerPort: 8081}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml (.Values.operator.resources | default dict) | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
{{- end }}
