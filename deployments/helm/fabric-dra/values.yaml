image:
  # No image is published: build one with `make dist`, push it, and name it here.
  repository: localhost/fabric-dra
  # The chart's appVersion if empty.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Secrets of these names must also exist wherever the operator runs the probe.
imagePullSecrets: []

driver:
  # A DriverConfig; apiVersion and kind may be left out. Each of its groups gets a DeviceClass.
  # A change rolls the driver's Pods.
  config: {}
  # 1 logs each Prepare and Unprepare.
  logVerbosity: 0
  priorityClassName: system-node-critical
  # A node without adapters publishes nothing.
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  # Every taint, since GPU nodes have many, and Pods cannot finish terminating without the driver.
  tolerations:
    - operator: Exists
  # Enough for a node with 32 adapters and 110 claims.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
  podLabels: {}
  podAnnotations: {}

operator:
  # The driver works without it.
  enabled: true
  replicas: 1
  # Where the leaders and members of KVCacheBackends run; the release's namespace if empty. It must exist.
  backendNamespace: ""
  # The init container of members and engines; the chart's image if empty. Running ones keep
  # the image that they have until their owner updates them.
  probeImage: ""
  # How long a member or engine may be Ready and hold no verbs object before FabricInUse is False.
  inUseGrace: 2m
  # How often each leader's counters are read, for CacheInUse; 0s for never.
  cacheInterval: 15s
  # Higher numbers log more.
  logVerbosity: 0
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  # Enough for 2,000 nodes and 300 ModelDeployments; docs/performance.md has the rule.
  resources:
    requests:
      cpu: 10m
      memory: 192Mi
  podLabels: {}
  podAnnotations: {}

# Folders on the host.
paths:
  # The kubelet's `--root-dir`, such as `/var/lib/k0s/kubelet`.
  kubelet: /var/lib/kubelet
  # A folder that the runtime reads CDI files from.
  cdi: /var/run/cdi
  # Where the memlock hook is installed. It must be writable and not mounted noexec. If it is "",
  # there is no hook and no NRI plugin, and containers keep the runtime's memlock limit.
  hook: /opt/fabric-dra/bin
  # The runtime's NRI socket. If it is "", `kubectl exec` lacks the memlock limit, claims of classes
  # with limits or cgroupRules are refused, and there can be no class with a network.
  nri: /var/run/nri/nri.sock
  # The kubelet's folder for device plugins, which does not move with its `--root-dir`. It is mounted, and so is
  # the kubelet's pod-resources, only if driver.config has extendedResources.
  devicePlugins: /var/lib/kubelet/device-plugins
  # Where the IPAM plugins are.
  cniPlugins: /opt/cni/bin

network:
  # Lets the driver enter network namespaces, for which it gets hostPID and four capabilities. A class
  # with a network turns it on, if it is of this chart or in admission.networkClasses; set it for the exclusive RDMA namespace mode.
  enabled: false

# DeviceClasses, named `KEY.fabric-dra.io`. An entry can have `enabled`, which leaves the class out if false;
# `config`, a GrantConfig whose apiVersion and kind may be left out; `selectors`, more CEL expressions that a
# device must satisfy; `like`, for a class of your own, the built-in class or group whose devices it selects, such as `infiniband-other`; and
# `extendedResourceName`, so that Pods that ask for 1 of that resource get a device of the class. node-rdma gives its name up to driver.config's extendedResources.
classes:
  rdma: {enabled: true}
  infiniband: {enabled: true}
  roce: {enabled: true}
  efa: {enabled: true}
  node-rdma: {enabled: true, extendedResourceName: rdma/ib}
  node-infiniband: {enabled: true}
  node-roce: {enabled: true}
  node-efa: {enabled: true}
  numa-rdma: {enabled: true}
  numa-efa: {enabled: true}
  pcie-rdma: {enabled: true}
  pcie-efa: {enabled: true}

# Fake mode shows a machine's devices where there are none. They move no bytes.
fake:
  # A built-in profile such as dgx-h100, or one of `fake.profiles`. The node label
  # fabric-dra.io/fake-profile overrides it, and with "none" only labelled nodes are fake.
  profile: ""
  # Your own by name, each as values or as a file's text (`--set-file fake.profiles.NAME=FILE`).
  profiles: {}
  # Gives containers no device files. The driver also does so by itself where it cannot make any.
  schedulingOnly: false
  # When the profile's extended resource is advertised as node capacity, which grants nothing.
  # With `auto`, that is while no DeviceClass serves it.
  nodeCapacity: auto

admission:
  # Opens all `*.fabric-dra.io` classes only to namespaces labelled fabric-dra.io/allow-fabric=true,
  # and to the backends' own.
  requireNamespaceLabel: false
  # Classes made outside this chart that grant management nodes, by their full names, so that admission demands
  # their label. The chart's own are guarded by themselves, and the driver checks every class again.
  managementClasses: []
  # The same for those with cgroup rules.
  cgroupRuleClasses: []
  # The same for those with a network. Naming one also turns on network.enabled, with its privileges.
  networkClasses: []

monitoring:
  # PodMonitors for the drivers and the operator. They need the Prometheus operator.
  podMonitor: false
  # PrometheusRules for both. They need the Prometheus operator.
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all of these, such as the label that your Prometheus selects.
  labels: {}
  # Adds the series that name tenants' namespaces, claims, Pods and ModelDeployments. Every Pod that can
  # reach the drivers or the operator can then read those names.
  tenantNames: false

openshift:
  # Adds a SecurityContextConstraints, and the SELinux type that may write to the host's folders.
  enabled: false
