# A Pod in which each container gets one of the node's two networks. It needs values-storage.yaml.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-networks
spec:
  spec:
    devices:
      requests:
        - {name: compute, exactly: {deviceClassName: node-rdma.fabric-dra.io}}
        - {name: storage, exactly: {deviceClassName: storage.fabric-dra.io}}
---
apiVersion: v1
kind: Pod
metadata:
  name: two-networks
spec:
  resourceClaims:
    - {name: fabric, resourceClaimTemplateName: two-networks}
  containers:
    - name: trainer
      image: localhost/fabric-dra:0.1.0 # your image
      command: [sleep, infinity]
      resources:
        claims: [{name: fabric, request: compute}]
    - name: loader
      image: localhost/fabric-dra:0.1.0 # your image
      command: [sleep, infinity]
      resources:
        claims: [{name: fabric, request: storage}]
