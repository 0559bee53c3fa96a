{{/*
Objects have fixed names: the driver's name and its classes allow one release in a cluster.
*/}}

{{- define "fabric-dra.labels" -}}
app.kubernetes.io/name: fabric-dra
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not the instance label, which Argo CD overwrites. */}}
{{- define "fabric-dra.driverSelector" -}}
app.kubernetes.io/name: fabric-dra
app.kubernetes.io/component: driver
{{- end }}

{{- define "fabric-dra.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* An argument of a container, in which Kubernetes would otherwise expand $(NAME). */}}
{{- define "fabric-dra.arg" -}}
{{ . | replace "$" "$$" | toJson }}
{{- end }}

{{- define "fabric-dra.driverConfig" -}}
{{ merge (dict "apiVersion" "fabric-dra.io/v1alpha1" "kind" "DriverConfig") (.Values.driver.config | default dict) | toYaml }}
{{- end }}

{{/* The extended resources that the driver serves as a device plugin, as JSON: a map from the name to its entry. */}}
{{- define "fabric-dra.resources" -}}
{{- $resources := dict }}
{{- range $i, $entry := (.Values.driver.config | default dict).extendedResources }}
  {{- if hasKey $resources .name }}
    {{- fail (printf "driver.config.extendedResources[%d]: an earlier entry is also named %s; remove or rename one" $i .name) }}
  {{- else if contains "kubernetes.io/" .name }}
    {{- fail (printf "driver.config.extendedResources[%d]: %s is under kubernetes.io, which Kubernetes keeps for itself; choose another prefix" $i .name) }}
  {{- end }}
  {{- $_ := set $resources .name $entry }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{/* The enabled classes as JSON: a map from the full name to {selectors, config, resource}. */}}
{{- define "fabric-dra.classes" -}}
{{- $generated := .Files.Get "generated/selectors.yaml" | fromYaml }}
{{- $known := deepCopy $generated.builtin }}
{{- range (.Values.driver.config | default dict).groups }}
  {{- if not (hasKey $known .name) }}
    {{- $_ := set $known .name (printf $generated.group .name) }}
  {{- end }}
{{- end }}
{{- $values := .Values.classes | default dict }}
{{- $served := include "fabric-dra.resources" . | fromJson }}
{{- $classes := dict }}
{{- range $name := keys $known $values | uniq }}
  {{- $class := get $values $name | default dict }}
  {{- if dig "enabled" true $class }}
    {{- $base := get $known ($class.like | default $name) }}
    {{- if regexMatch "^(infiniband|roce|iwarp)-other$" ($class.like | default "") }}
      {{- $base = printf $generated.group $class.like }}
    {{- end }}
    {{- if not $base }}
      {{- fail (printf "classes.%s: set \"like\" to a built-in class or a group of driver.config: %s" $name (keys $known | sortAlpha | join ", ")) }}
    {{- end }}
    {{- $resource := $class.extendedResourceName | default "" }}
    {{- if and (hasKey $served $resource) (eq $name "node-rdma") (eq $resource "rdma/ib") }}
      {{- $resource = "" }}
    {{- else if hasKey $served $resource }}
      {{- fail (printf "classes.%s.extendedResourceName and driver.config.extendedResources both serve %s; remove one" $name $resource) }}
    {{- end }}
    {{- $_ := set $classes (printf "%s.fabric-dra.io" $name) (dict "selectors" (prepend ($class.selectors | default list) $base) "config" ($class.config | default dict) "resource" $resource) }}
  {{- end }}
{{- end }}
{{- toJson $classes }}
{{- end }}

{{/* Those of a component's values that are fields of a Pod, if they are set. */}}
{{- define "fabric-dra.placement" -}}
{{- range $field, $value := pick . "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fabric-dra.backendNamespace" -}}
{{ .Values.operator.backendNamespace | default .Release.Namespace }}
{{- end }}

{{/* The driver Pod's annotation for each profile of the user's, as JSON. */}}
{{- define "fabric-dra.profiles" -}}
{{- $annotations := dict }}
{{- range $name, $profile := .Values.fake.profile | empty | ternary dict .Values.fake.profiles }}
  {{- if kindIs "map" $profile }}
    {{- $profile = merge (deepCopy $profile) (dict "apiVersion" "fabric-dra.io/v1alpha1" "kind" "FakeProfile") | toYaml }}
  {{- end }}
  {{- if regexMatch "\\x00|\\x{FFFD}" $profile }}
    {{- fail (printf "fake.profiles.%s is not UTF-8; save the file as that" $name) }}
  {{- end }}
  {{- $_ := set $annotations (print "profile.fabric-dra.io/" $name) $profile }}
{{- end }}
{{- toJson $annotations }}
{{- end }}

{{/* The classes that need a namespace label, as JSON: a map from the label to their full names. */}}
{{- define "fabric-dra.guardedClasses" -}}
{{- $outside := .Values.admission }}
{{- $guarded := dict "allow-management" ($outside.managementClasses | default list) "allow-cgroup-rules" ($outside.cgroupRuleClasses | default list) "allow-network" ($outside.networkClasses | default list) }}
{{- range $name, $class := include "fabric-dra.classes" . | fromJson }}
  {{- $hasNetwork := ne (dig "network" "mode" "none" $class.config) "none" }}
  {{- range $label, $needed := dict "allow-management" $class.config.management "allow-cgroup-rules" $class.config.cgroupRules "allow-network" $hasNetwork }}
    {{- if $needed }}
      {{- $_ := set $guarded $label (append (get $guarded $label) $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $guarded }}
{{- end }}

{{/* Not empty if the driver enters network namespaces. */}}
{{- define "fabric-dra.hasNetwork" -}}
{{- if or .Values.network.enabled (get (include "fabric-dra.guardedClasses" . | fromJson) "allow-network") }}true{{ end }}
{{- end }}

{{/* The driver's capabilities, as JSON. */}}
{{- define "fabric-dra.capabilities" -}}
{{- $capabilities := list }}
{{- if and .Values.fake.profile (not .Values.fake.schedulingOnly) }}
  {{- $capabilities = list "MKNOD" }}
{{- end }}
{{- if include "fabric-dra.hasNetwork" . }}
  {{- $capabilities = concat $capabilities (list "NET_ADMIN" "SYS_ADMIN" "SYS_CHROOT" "SYS_PTRACE") }}
{{- end }}
{{- toJson $capabilities }}
{{- end }}
