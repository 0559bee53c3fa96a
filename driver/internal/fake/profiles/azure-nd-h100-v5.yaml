# Azure ND H100 v5. Every function hangs under VMBus and has no PCIe root, so only NUMA aligns them.
# Addresses and names: Azure/azhpc-images and azurehpc-health-checks. Unverified: the PCI ID.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
extendedResource: {name: rdma/ib, count: 64}
adapters:
  - linkType: infiniband
    rateGbps: 400
    driver: mlx5_core
    pciID: "15b3:101e"
    devices:
      - {ibdev: mlx5_ib0, pci: "0101:00:00.0", numaNode: 0, netdev: ib0}
      - {ibdev: mlx5_ib1, pci: "0102:00:00.0", numaNode: 0, netdev: ib1}
      - {ibdev: mlx5_ib2, pci: "0103:00:00.0", numaNode: 0, netdev: ib2}
      - {ibdev: mlx5_ib3, pci: "0104:00:00.0", numaNode: 0, netdev: ib3}
      - {ibdev: mlx5_ib4, pci: "0105:00:00.0", numaNode: 1, netdev: ib4}
      - {ibdev: mlx5_ib5, pci: "0106:00:00.0", numaNode: 1, netdev: ib5}
      - {ibdev: mlx5_ib6, pci: "0107:00:00.0", numaNode: 1, netdev: ib6}
      - {ibdev: mlx5_ib7, pci: "0108:00:00.0", numaNode: 1, netdev: ib7}
gpus:
  - {pci: "0001:00:00.0", numaNode: 0}
  - {pci: "0002:00:00.0", numaNode: 0}
  - {pci: "0003:00:00.0", numaNode: 0}
  - {pci: "0008:00:00.0", numaNode: 0}
  - {pci: "0009:00:00.0", numaNode: 1}
  - {pci: "000a:00:00.0", numaNode: 1}
  - {pci: "000b:00:00.0", numaNode: 1}
  - {pci: "000c:00:00.0", numaNode: 1}
