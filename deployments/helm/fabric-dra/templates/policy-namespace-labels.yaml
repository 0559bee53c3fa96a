{{- /* For each label: which classes need it, and why. */}}
{{- $policies := dict }}
{{- $grants := dict "allow-management" "management nodes" "allow-cgroup-rules" "cgroup rules" "allow-network" "network interfaces" }}
{{- range $label, $classes := include "fabric-dra.guardedClasses" . | fromJson }}
  {{- if $classes }}
    {{- $_ := set $policies $label (dict "needs" (print "class in " (toJson $classes)) "why" (print "grants " (get $grants $label))) }}
  {{- end }}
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
