apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-own-claims
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
  matchConditions:
    - name: is-the-driver
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:fabric-dra-driver"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
  validations:
    # Whoever can write an allocation can forge a class's config.
    - expression: object.?status.?allocation == oldObject.?status.?allocation && object.?status.?reservedFor == oldObject.?status.?reservedFor
      reason: Forbidden
      message: the driver may not change a claim's allocation or its consumers
    - expression: oldObject.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == "fabric-dra.io" && r.pool == variables.node)
      reason: Forbidden
      message: the driver may write the status only of claims that are allocated on its own node
    - expression: >-
        object.?status.?devices.orValue([]).filter(d, d.driver != "fabric-dra.io") ==
        oldObject.?status.?devices.orValue([]).filter(d, d.driver != "fabric-dra.io")
      reason: Forbidden
      message: the driver may not change the status of other drivers' devices
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-own-claims
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  policyName: fabric-dra-own-claims
  validationActions: [Deny]
