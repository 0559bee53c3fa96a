{{- $guarded := .Values.admission.managementClasses | default list }}
{{- range $name, $class := include "fabric-dra.classes" . | fromJson }}
  {{- if $class.config.management }}
    {{- $guarded = append $guarded $name }}
  {{- end }}
{{- end }}
{{- if $guarded }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-allow-management
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # By namespace and never by user, since controllers create most claims.
    namespaceSelector:
      matchExpressions:
        - {key: fabric-dra.io/allow-management, operator: NotIn, values: ["true"]}
    # Their specs are immutable, and refusing updates would keep finalizers from being removed.
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [resourceclaims, resourceclaimtemplates]
  variables:
    - name: devices
      expression: >-
        (request.resource.resource == "resourceclaims" ? dyn(object).spec : dyn(object).spec.spec).devices
    # A claim without requests has null there, not an empty list.
    - name: requests
      expression: >-
        has(variables.devices.requests) && variables.devices.requests != null ? variables.devices.requests : []
    - name: refused
      expression: >-
        {{ toJson $guarded }}.filter(class, variables.requests.exists(r,
        r.?exactly.?deviceClassName.orValue("") == class ||
        r.?firstAvailable.orValue([]).exists(s, s.deviceClassName == class)))
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      messageExpression: >-
        "class " + variables.refused[0] + " grants management nodes, and namespace " + request.namespace +
        " is not labelled fabric-dra.io/allow-management=true; ask an administrator for the label, or use another class"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-allow-management
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
spec:
  policyName: fabric-dra-allow-management
  validationActions: [Deny]
{{- end }}
