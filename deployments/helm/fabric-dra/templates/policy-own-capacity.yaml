{{- if .Values.fake.profile }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-own-capacity
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: is-the-driver
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:fabric-dra-driver"
  validations:
    - expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("") == object.metadata.name
      reason: Forbidden
      message: the driver may patch only the status of its own node
    # A patch of the status can also change labels, and so attract other tenants' Pods.
    - expression: object.metadata.?labels == oldObject.metadata.?labels
      reason: Forbidden
      message: the driver may not change its node's labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-own-capacity
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  policyName: fabric-dra-own-capacity
  validationActions: [Deny]
{{- end }}
