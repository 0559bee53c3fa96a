# A Pod that stays Pending, to try `kubectl fabric why` on: no adapter has the rate that it asks for.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: too-fast
spec:
  spec:
    devices:
      requests:
        - name: fabric
          exactly:
            deviceClassName: rdma.fabric-dra.io
            selectors:
              - cel: {expression: 'device.attributes["fabric-dra.io"].rateGbps >= 9000'}
---
apiVersion: v1
kind: Pod
metadata:
  name: too-fast
spec:
  resourceClaims:
    - {name: fabric, resourceClaimTemplateName: too-fast}
  containers:
    - name: probe
      image: localhost/fabric-dra:0.1.0
      resources:
        claims: [{name: fabric}]
