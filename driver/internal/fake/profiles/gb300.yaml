# An NVIDIA GB300 compute tray. No adapter shares a PCIe root with a GPU, so only NUMA aligns them.
# Addresses: the rack profiles of NVIDIA/k8s-test-infra. Inferred: the names after mlx5_1.
# Placeholders: the BlueField-3's mode and rate.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
extendedResource: {name: rdma/ib, count: 64}
adapters:
  - linkType: infiniband
    rateGbps: 800
    driver: mlx5_core
    pciID: "15b3:1023"
    firmware: 40.47.3576
    devices:
      - {ibdev: mlx5_0, pci: "0000:03:00.0", pcieRoot: "pci0000:00", numaNode: 0, netdev: ibp3s0}
      - {ibdev: mlx5_1, pci: "0002:03:00.0", pcieRoot: "pci0002:00", numaNode: 0, netdev: ibP2p3s0}
      - {ibdev: mlx5_2, pci: "0010:03:00.0", pcieRoot: "pci0010:00", numaNode: 1, netdev: ibP16p3s0}
      - {ibdev: mlx5_3, pci: "0012:03:00.0", pcieRoot: "pci0012:00", numaNode: 1, netdev: ibP18p3s0}
  - linkType: roce
    rateGbps: 200
    driver: mlx5_core
    pciID: "15b3:a2dc"
    devices:
      - {ibdev: mlx5_4, pci: "0016:01:00.0", pcieRoot: "pci0016:00", numaNode: 1}
      - {ibdev: mlx5_5, pci: "0016:01:00.1", pcieRoot: "pci0016:00", numaNode: 1}
gpus:
  - {pci: "0008:06:00.0", pcieRoot: "pci0008:00", numaNode: 0}
  - {pci: "0009:06:00.0", pcieRoot: "pci0009:00", numaNode: 0}
  - {pci: "0018:06:00.0", pcieRoot: "pci0018:00", numaNode: 1}
  - {pci: "0019:06:00.0", pcieRoot: "pci0019:00", numaNode: 1}
