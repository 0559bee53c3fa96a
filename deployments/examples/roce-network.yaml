# RoCE with addresses of the Pod's own. It needs the class "rails" of docs/network.md.
apiVersion: v1
kind: Namespace
metadata:
  name: roce
  labels: {fabric-dra.io/allow-network: "true"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: rails
  namespace: roce
spec:
  spec:
    devices:
      requests:
        - name: fabric
          exactly: {deviceClassName: rails.fabric-dra.io}
---
apiVersion: v1
kind: Pod
metadata:
  name: rails
  namespace: roce
spec:
  restartPolicy: Never
  resourceClaims:
    - {name: fabric, resourceClaimTemplateName: rails}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: probe
      image: localhost/fabric-dra:0.1.0 # the driver's image
      command: [fabric-probe, check, --require-address]
      resources:
        claims: [{name: fabric}]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
