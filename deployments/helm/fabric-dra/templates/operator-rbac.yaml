{{- if .Values.operator.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fabric-dra-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fabric-dra-operator
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
rules:
  - apiGroups: [fabric-dra.io]
    resources: [kvcachebackends, modeldeployments]
    verbs: [get, list, watch]
  - apiGroups: [fabric-dra.io]
    resources: [kvcachebackends]
    verbs: [patch]
  - apiGroups: [fabric-dra.io]
    resources: [kvcachebackends/status, kvcachebackends/finalizers, modeldeployments/status, modeldeployments/finalizers]
    verbs: [update]
  # What a deployment is made of. The router's Role can give no more than the operator has.
  - {apiGroups: [apps], resources: [deployments], verbs: &manage [get, list, watch, create, patch, delete]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: *manage}
  - {apiGroups: [""], resources: [services, serviceaccounts], verbs: *manage}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: *manage}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *manage}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: *manage}
  # Whether a queue exists, and places Pods by topology.
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, clusterqueues, resourceflavors], verbs: [get]}
  # What the conditions are made of.
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, deviceclasses, resourceslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # For FabricHealthy and fabric.onFailure. The policy fabric-dra-operator-writes confines the patches.
  - {apiGroups: [""], resources: [nodes/status, pods], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fabric-dra-operator
  namespace: {{ include "fabric-dra.backendNamespace" . | quote }}
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], verbs: &manage [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: *manage}
  # Leader election.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [fabric-operator], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: fabric-dra-operator
  {{- if eq . "Role" }}
  namespace: {{ include "fabric-dra.backendNamespace" $ | quote }}
  {{- end }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: fabric-dra-operator}
subjects:
  - kind: ServiceAccount
    name: fabric-dra-operator
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- /* A deployment gives no more than the Deployments that these users can already create. */}}
{{- range $role, $verbs := dict "view" "[get, list, watch]" "edit" "[create, update, patch, delete, deletecollection]" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fabric-dra-{{ $role }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [fabric-dra.io], resources: [modeldeployments], verbs: {{ $verbs }}}
{{- end }}
{{- end }}
