apiVersion: v1
kind: ServiceAccount
metadata:
  name: fabric-dra-driver
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fabric-dra-driver
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
rules:
  # The policy fabric-dra-own-slices confines the writes to one node.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [get, list, watch, create, update, delete]
  # The list finds the claim of a damaged record.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list]}
  # The policy fabric-dra-own-claims confines this to the devices of one node, as 1.36 does by the second rule.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/driver], resourceNames: [fabric-dra.io], verbs: ["associated-node:patch", "associated-node:update"]}
  # The Node owns the slices; a namespace's labels open the guarded classes; a Pod tells its init containers, and when it has ended.
  - {apiGroups: [""], resources: [nodes, namespaces, pods], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if .Values.fake.profile }}
  # Fake mode follows its Node and the classes. The policy fabric-dra-own-capacity confines the patch.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
  {{- if .Values.openshift.enabled }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [fabric-dra-driver]
    verbs: [use]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fabric-dra-driver
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fabric-dra-driver}
subjects:
  - kind: ServiceAccount
    name: fabric-dra-driver
    namespace: {{ .Release.Namespace | quote }}
