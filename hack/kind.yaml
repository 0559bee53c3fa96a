kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
featureGates:
  DRAConsumableCapacity: true
  DRADeviceTaints: true
  DRAExtendedResource: true
  ResourceHealthStatus: true
runtimeConfig:
  # On 1.34, with DRADeviceTaints and without this API, the scheduler waits for ever and logs nothing.
  resource.k8s.io/v1alpha3: "true"
nodes:
  - role: control-plane
