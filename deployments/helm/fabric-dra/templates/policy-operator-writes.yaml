{{- /* RBAC cannot narrow a patch to one condition, or to the operator's own Pods. */}}
{{- if .Values.operator.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-operator-writes
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status, pods]}
  matchConditions:
    - name: is-the-operator
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:fabric-dra-operator"
  variables:
    - {name: isNode, expression: request.resource.resource == "nodes"}
    - {name: status, expression: dyn(object).status}
    - {name: oldStatus, expression: dyn(oldObject).status}
  validations:
    - expression: >-
        !variables.isNode ||
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations &&
        variables.status.?capacity == variables.oldStatus.?capacity && variables.status.?allocatable == variables.oldStatus.?allocatable &&
        variables.status.?addresses == variables.oldStatus.?addresses && variables.status.?daemonEndpoints == variables.oldStatus.?daemonEndpoints &&
        variables.status.?conditions.orValue([]).filter(c, c.type != "FabricHealthy") ==
        variables.oldStatus.?conditions.orValue([]).filter(c, c.type != "FabricHealthy")
      reason: Forbidden
      message: the operator may change only a Node's condition FabricHealthy
    - expression: >-
        variables.isNode ||
        oldObject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "fabric-operator" && dyn(object).spec == dyn(oldObject).spec
      reason: Forbidden
      message: the operator may change only the metadata of its own Pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-operator-writes
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  policyName: fabric-dra-operator-writes
  validationActions: [Deny]
{{- end }}
