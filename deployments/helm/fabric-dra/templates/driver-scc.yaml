{{- if .Values.openshift.enabled }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: fabric-dra-driver
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: {{ include "fabric-dra.hasNetwork" . | default false }}
allowHostPorts: false
allowPrivilegeEscalation: {{ include "fabric-dra.hasNetwork" . | default false }}
allowPrivilegedContainer: false
readOnlyRootFilesystem: true
allowedCapabilities: {{ include "fabric-dra.capabilities" . }}
requiredDropCapabilities: [ALL]
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [downwardAPI, emptyDir, hostPath, projected]
{{- end }}
