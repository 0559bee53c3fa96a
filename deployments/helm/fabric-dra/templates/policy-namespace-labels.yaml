{{- $managed := .Values.admission.managementClasses | default list }}
{{- range $name, $class := include "fabric-dra.classes" . | fromJson }}
  {{- if $class.config.management }}
    {{- $managed = append $managed $name }}
  {{- end }}
{{- end }}

{{- /* For each label: which classes need it, and why. */}}
{{- $policies := dict }}
{{- if $managed }}
  {{- $_ := set $policies "allow-management" (dict "needs" (print "class in " (toJson $managed)) "why" "grants management nodes") }}
{{- end }}
{{- if .Values.admission.requireNamespaceLabel }}
  {{- $needs := "class.endsWith(\".fabric-dra.io\")" }}
  {{- if .Values.operator.enabled }}
    {{- $needs = printf "%s && request.namespace != %q" $needs (include "fabric-dra.backendNamespace" .) }}
  {{- end }}
  {{- $_ := set $policies "allow-fabric" (dict "needs" $needs "why" "grants the fabric") }}
{{- end }}

{{- range $label, $policy := $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-{{ $label }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # By namespace and never by user, since controllers create most claims.
    namespaceSelector:
      matchExpressions:
        - {key: fabric-dra.io/{{ $label }}, operator: NotIn, values: ["true"]}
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
        variables.requests.map(r, (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([]))
        .map(s, string(s.deviceClassName)).filter(class, {{ $policy.needs }})).filter(classes, size(classes) > 0)
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      messageExpression: >-
        "class " + variables.refused[0][0] + " {{ $policy.why }}, and namespace " + request.namespace +
        " is not labelled fabric-dra.io/{{ $label }}=true; ask an administrator for the label, or use another class"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-{{ $label }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  policyName: fabric-dra-{{ $label }}
  validationActions: [Deny]
{{- end }}
