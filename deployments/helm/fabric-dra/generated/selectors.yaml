# Generated from package deviceclass by `make generate`. DO NOT EDIT.
builtin:
  efa: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "adapter" &&
    device.attributes["fabric-dra.io"].linkType == "efa"
  infiniband: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "adapter" &&
    device.attributes["fabric-dra.io"].linkType == "infiniband"
  node-efa: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "node" &&
    device.attributes["fabric-dra.io"].default &&
    device.attributes["fabric-dra.io"].linkType == "efa"
  node-infiniband: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "node" &&
    device.attributes["fabric-dra.io"].default &&
    device.attributes["fabric-dra.io"].linkType == "infiniband"
  node-rdma: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "node" &&
    device.attributes["fabric-dra.io"].preferred
  node-roce: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "node" &&
    device.attributes["fabric-dra.io"].default &&
    device.attributes["fabric-dra.io"].linkType == "roce"
  numa-efa: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "numaNode" &&
    device.attributes["fabric-dra.io"].default &&
    device.attributes["fabric-dra.io"].linkType == "efa"
  numa-rdma: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "numaNode" &&
    device.attributes["fabric-dra.io"].preferred
  pcie-efa: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "pcieRoot" &&
    device.attributes["fabric-dra.io"].default &&
    device.attributes["fabric-dra.io"].linkType == "efa"
  pcie-rdma: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "group" &&
    device.attributes["fabric-dra.io"].scope == "pcieRoot" &&
    device.attributes["fabric-dra.io"].preferred
  rdma: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "adapter" &&
    !(device.attributes["fabric-dra.io"].linkType == "efa")
  roce: |-
    device.driver == "fabric-dra.io" &&
    device.attributes["fabric-dra.io"].active &&
    device.attributes["fabric-dra.io"].type == "adapter" &&
    device.attributes["fabric-dra.io"].linkType == "roce"
group: |-
  device.driver == "fabric-dra.io" &&
  device.attributes["fabric-dra.io"].active &&
  device.attributes["fabric-dra.io"].type == "group" &&
  device.attributes["fabric-dra.io"].scope == "node" &&
  device.attributes["fabric-dra.io"].group == "%s"
