apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-own-slices
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices]
  matchConditions:
    - name: is-the-driver
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:fabric-dra-driver"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: slices
      expression: '[object, oldObject].filter(s, s != null)'
  validations:
    - expression: variables.node != ""
      reason: Forbidden
      message: the driver's token names no node; it must be the token of a Pod
    - expression: >-
        variables.slices.all(s, s.spec.driver in ["fabric-dra.io"{{ if .Values.fake.profile }}, "fake-gpu.fabric-dra.io"{{ end }}] &&
        s.spec.?nodeName.orValue("") == variables.node && s.spec.pool.name == variables.node)
      reason: Forbidden
      messageExpression: '"the driver on node " + variables.node + " may write only the fabric-dra.io slices of that node"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-own-slices
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  policyName: fabric-dra-own-slices
  validationActions: [Deny]
