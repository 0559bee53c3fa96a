# A Mooncake store with a member on each node labelled kvcache=true.
apiVersion: fabric-dra.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: pool
spec:
  image: registry.example.com/mooncake:v1
  transport:
    protocol: RDMA
  members:
    - name: large
      capacity: 64Gi
      nodeSelector: {kvcache: "true"}
  allowedNamespaces:
    matchLabels: {team: inference}
