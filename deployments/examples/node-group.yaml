# All of the node's rails, shared with other Pods, as NCCL or a KV-cache store wants them.
# The workload starts only once the probe has moved bytes through each.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: node-group
spec:
  spec:
    devices:
      requests:
        - name: fabric
          exactly: {deviceClassName: node-rdma.fabric-dra.io}
      config:
        - opaque:
            driver: fabric-dra.io
            parameters:
              apiVersion: fabric-dra.io/v1alpha1
              kind: GrantConfig
              memlock: 64Gi
              exportEnv: [nccl, ucx]
---
apiVersion: v1
kind: Pod
metadata:
  name: node-group
spec:
  restartPolicy: Never
  resourceClaims:
    - {name: fabric, resourceClaimTemplateName: node-group}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: probe
      image: localhost/fabric-dra:0.1.0 # the driver's image
      command: [fabric-probe, check]
      resources:
        claims: [{name: fabric}]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  containers:
    - name: workload
      image: localhost/fabric-dra:0.1.0 # your image
      command: [printenv, NCCL_IB_HCA, UCX_NET_DEVICES]
      resources:
        claims: [{name: fabric}]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
