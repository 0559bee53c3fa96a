{{- /* A Pod that asks for an extended resource makes no claim of its own, so the policies on claims never see it. */}}
{{- $served := include "fabric-dra.resources" . | fromJson }}
{{- $policies := dict }}

{{- $managing := list }}
{{- range $name, $resource := $served }}
  {{- if $resource.management }}
    {{- $managing = append $managing $name }}
  {{- end }}
{{- end }}
{{- if $managing }}
  {{- $_ := set $policies "allow-management-resources" (dict "names" $managing "label" "allow-management" "grants" "management nodes") }}
{{- end }}
{{- if and $served .Values.admission.requireNamespaceLabel }}
  {{- $_ := set $policies "allow-fabric-resources" (dict "names" (keys $served | sortAlpha) "label" "allow-fabric" "grants" "the fabric") }}
{{- end }}

{{- $ofClasses := list }}
{{- range include "fabric-dra.classes" . | fromJson }}
  {{- if .resource }}
    {{- $ofClasses = append $ofClasses .resource }}
  {{- end }}
{{- end }}
{{- if $ofClasses }}
  {{- $_ := set $policies "node-name" (dict "names" $ofClasses) }}
{{- end }}

{{- range $name, $policy := $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fabric-dra-{{ $name }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  {{- if $policy.label }}
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: fabric-dra.io/{{ $policy.label }}, operator: NotIn, values: ["true"]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  {{- else }}
  failurePolicy: Ignore
  matchConstraints:
    # Nobody reads a warning to a controller, so its template gets one too.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  {{- end }}
  variables:
    - name: pod
      expression: >-
        request.resource.resource == "pods" ? dyn(object).spec :
        request.resource.resource == "cronjobs" ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec
    - name: asked
      expression: >-
        {{ toJson $policy.names }}.filter(name, [variables.pod.containers, variables.pod.?initContainers.orValue([])].exists(list,
        list.exists(c, c.?resources.?limits[?name].orValue("0") != "0")))
  validations:
    {{- if $policy.label }}
    - expression: size(variables.asked) == 0
      reason: Forbidden
      messageExpression: >-
        variables.asked[0] + " grants {{ $policy.grants }}, and namespace " + request.namespace +
        " is not labelled fabric-dra.io/{{ $policy.label }}=true; ask an administrator for the label"
    {{- else }}
    - expression: variables.pod.?nodeName.orValue("") == "" || size(variables.asked) == 0
      messageExpression: >-
        "spec.nodeName skips the scheduler, which alone serves " + variables.asked[0] + " from a DeviceClass: unless a device plugin serves it " +
        "on that node, the Pod starts with NO device; use a nodeSelector, or list the name in the chart's driver.config.extendedResources"
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fabric-dra-{{ $name }}
  labels:
    {{- include "fabric-dra.labels" $ | nindent 4 }}
spec:
  policyName: fabric-dra-{{ $name }}
  {{- /* To refuse a nodeName would also stop the Pods of a node whose old plugin still serves the name. */}}
  validationActions: [{{ $policy.label | empty | ternary "Warn" "Deny" }}]
{{- end }}
