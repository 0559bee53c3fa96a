# One adapter for a Pod that meets the restricted Pod Security level. Its log is the probe's report.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-adapter
spec:
  spec:
    devices:
      requests:
        - name: fabric
          exactly: {deviceClassName: rdma.fabric-dra.io}
---
apiVersion: v1
kind: Pod
metadata:
  name: one-adapter
spec:
  restartPolicy: Never
  resourceClaims:
    - {name: fabric, resourceClaimTemplateName: one-adapter}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: probe
      image: localhost/fabric-dra:0.1.0 # the driver's image
      command: [fabric-probe, check]
      resources:
        claims: [{name: fabric}]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
