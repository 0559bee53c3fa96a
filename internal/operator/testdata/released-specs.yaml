# released-objects.yaml is what `kubectl fabric render` of the released commit printed for this file. Neither ever changes.
apiVersion: fabric-dra.io/v1alpha1
kind: KVCacheBackend
metadata: {name: old}
spec:
  image: store
  transport: {protocol: RDMA}
  members: [{name: all, capacity: 1Gi}]
  allowedNamespaces: {}
---
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata: {name: old, namespace: default}
spec:
  model: {name: org/model}
  engine: {type: SGLang, image: engine}
  kvCache: {backendRef: {name: old}}
  roles:
    - {name: prefill, type: Prefill, replicas: 1, gpus: {count: 1}, fabric: {access: Required}}
    - {name: decode, type: Decode, gpus: {count: 1}, fabric: {access: Required}}
