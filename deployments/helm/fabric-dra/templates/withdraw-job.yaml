{{- /*
A driver that stops cannot tell an uninstall from a restart, and one that is killed does nothing.
So a Job withdraws the fake capacity, with rights that exist only while it runs.
*/}}
{{- define "fabric-dra.withdrawMetadata" -}}
name: fabric-dra-withdraw
labels:
  {{- include "fabric-dra.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- if .Values.fake.profile }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "fabric-dra.withdrawMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fabric-dra.withdrawMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "fabric-dra.withdrawMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fabric-dra-withdraw}
subjects:
  - kind: ServiceAccount
    name: fabric-dra-withdraw
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "fabric-dra.withdrawMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: fabric-dra-withdraw
      restartPolicy: Never
      enableServiceLinks: false
      {{- include "fabric-dra.placement" (merge (pick .Values "imagePullSecrets") (pick .Values.driver "nodeSelector" "affinity" "tolerations")) | nindent 6 }}
      containers:
        - name: withdraw
          image: {{ include "fabric-dra.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
          command: [fabric-driver, withdraw]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml (.Values.driver.resources | default dict) | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
{{- end }}
