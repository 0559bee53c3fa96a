{{- $kubelet := clean .Values.paths.kubelet }}
{{- $pluginDir := printf "%s/plugins/fabric-dra.io" $kubelet }}
{{- $registryDir := printf "%s/plugins_registry" $kubelet }}
{{- $fake := .Values.fake }}
{{- $fakeNodes := and $fake.profile (not $fake.schedulingOnly) }}
{{- $profiles := include "fabric-dra.profiles" . | fromJson }}
{{- $network := include "fabric-dra.hasNetwork" . }}
{{- $nri := .Values.paths.nri }}
{{- $resources := include "fabric-dra.resources" . | fromJson }}
{{- if and $network (not (and $nri .Values.paths.hook)) }}
  {{- fail "network.enabled and classes with a network need the NRI plugin; set paths.nri and paths.hook, or do without them" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fabric-dra-driver
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fabric-dra.labels" . | nindent 4 }}
    app.kubernetes.io/component: driver
spec:
  selector:
    matchLabels:
      {{- include "fabric-dra.driverSelector" . | nindent 6 }}
  # The old driver serves until the new one is ready, so a bad config or image takes no node down.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        {{- merge (include "fabric-dra.driverSelector" . | fromYaml) (.Values.driver.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- /* Not a ConfigMap: an old driver that restarts during an upgrade must find its own config. */}}
        {{- $config := dict "fabric-dra.io/driver-config" (include "fabric-dra.driverConfig" .) }}
        {{- merge $config $profiles (.Values.driver.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: fabric-dra-driver
      enableServiceLinks: false
      {{- if $network }}
      # The way to the host's network and CNI plugins. With hostNetwork, two drivers could not overlap.
      hostPID: true
      {{- end }}
      {{- include "fabric-dra.placement" (merge (pick .Values "imagePullSecrets") .Values.driver) | nindent 6 }}
      containers:
        - name: driver
          image: {{ include "fabric-dra.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
          command: [fabric-driver]
          args:
            - --config=/etc/fabric-dra/config.yaml
            - --sysfs-root=/host/sys
            - --cdi-dir=/host/cdi
            - --hook-mount=/host/hook
            - {{ include "fabric-dra.arg" (print "--hook-dir=" .Values.paths.hook) }}
            - {{ include "fabric-dra.arg" (print "--kubelet-dir=" $kubelet) }}
            - {{ include "fabric-dra.arg" (print "--nri-socket=" (empty $nri | ternary "" (print "/host/nri/" (base $nri)))) }}
            - --health-address=:8081
            {{- if .Values.monitoring.tenantNames }}
            - --metrics-tenant-names
            {{- end }}
            {{- if $network }}
            - --network
            - --node-ips=$(NODE_IPS)
            - {{ include "fabric-dra.arg" (print "--cni-plugin-dirs=" .Values.paths.cniPlugins) }}
            {{- end }}
            {{- if $fake.profile }}
            - --fake-profile={{ $fake.profile }}
            - --fake-profile-dir=/etc/fabric-dra/profiles
            - {{ $fakeNodes | empty | ternary "--fake-scheduling-only" "--fake-dev-dir=/host/dev/infiniband" }}
            {{- end }}
            - --fake-node-capacity={{ $fake.nodeCapacity | default "auto" }}
            - --v={{ .Values.driver.logVerbosity | int }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IPS
              valueFrom: {fieldRef: {fieldPath: status.hostIPs}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml (.Values.driver.resources | default dict) | nindent 12 }}
          # Root, because root owns the host's folders. The driver opens no device.
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            {{- if $network }}
            # The default profile forbids opening the namespaces of the host's processes.
            appArmorProfile: {type: Unconfined}
            {{- else }}
            allowPrivilegeEscalation: false
            {{- end }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- with include "fabric-dra.capabilities" . | fromJsonArray }}
              add: {{ toJson . }}
              {{- end }}
            seccompProfile: {type: RuntimeDefault}
            {{- if .Values.openshift.enabled }}
            seLinuxOptions: {type: spc_t}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/fabric-dra, readOnly: true}
            # A Pod's own sysfs hides the host's netdevs. Not readOnly alone: the cgroup
            # file systems below /sys would stay writable.
            - {name: sysfs, mountPath: /host/sys, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: cdi, mountPath: /host/cdi}
            # The kubelet is told these paths, so they are the host's.
            - {name: plugin, mountPath: {{ toJson $pluginDir }}}
            - {name: registry, mountPath: {{ toJson $registryDir }}}
            {{- if $resources }}
            - {name: device-plugins, mountPath: {{ print $kubelet "/device-plugins" | toJson }}}
            - {name: pod-resources, mountPath: {{ print $kubelet "/pod-resources" | toJson }}, readOnly: true}
            {{- end }}
            {{- if $nri }}
            - {name: nri, mountPath: /host/nri, readOnly: true}
            {{- end }}
            {{- if .Values.paths.hook }}
            - {name: hook, mountPath: /host/hook}
            {{- end }}
            {{- if $fake.profile }}
            - {name: fake-sysfs, mountPath: /tmp}
            {{- end }}
            {{- if $fakeNodes }}
            - {name: fake-dev, mountPath: /host/dev}
            {{- end }}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef: {fieldPath: "metadata.annotations['fabric-dra.io/driver-config']"}
              {{- range $annotation, $_ := $profiles }}
              - path: profiles/{{ base $annotation }}.yaml
                fieldRef: {fieldPath: "metadata.annotations['{{ $annotation }}']"}
              {{- end }}
        - name: sysfs
          hostPath: {path: /sys, type: Directory}
        - name: cdi
          hostPath: {path: {{ toJson .Values.paths.cdi }}, type: DirectoryOrCreate}
        - name: plugin
          hostPath: {path: {{ toJson $pluginDir }}, type: DirectoryOrCreate}
        # Never created: if it is missing, paths.kubelet is wrong, and the Pod's events say so.
        - name: registry
          hostPath: {path: {{ toJson $registryDir }}, type: Directory}
        {{- if $resources }}
        - name: device-plugins
          hostPath: {path: {{ .Values.paths.devicePlugins | default "/var/lib/kubelet/device-plugins" | toJson }}, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ print $kubelet "/pod-resources" | toJson }}, type: Directory}
        {{- end }}
        {{- if $nri }}
        # The folder, since a runtime that restarts makes its socket anew.
        - name: nri
          hostPath: {path: {{ dir $nri | toJson }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.paths.hook }}
        - name: hook
          hostPath: {path: {{ toJson . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $fake.profile }}
        - name: fake-sysfs
          emptyDir: {medium: Memory}
        {{- end }}
        {{- if $fakeNodes }}
        # Not /dev itself, where a node may have real adapters too.
        - name: fake-dev
          hostPath: {path: /dev/fabric-dra, type: DirectoryOrCreate}
        {{- end }}
