# Lets a namespace hold two node groups, and nothing else of the fabric. Every class needs its own
# line, yours too: a quota on one class does not cover another class of the same adapters.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: fabric
spec:
  hard:
    node-rdma.fabric-dra.io.deviceclass.resource.k8s.io/devices: "2"
    node-infiniband.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    node-roce.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    node-efa.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    numa-rdma.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    numa-efa.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    pcie-rdma.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    pcie-efa.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    rdma.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    infiniband.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    roce.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
    efa.fabric-dra.io.deviceclass.resource.k8s.io/devices: "0"
