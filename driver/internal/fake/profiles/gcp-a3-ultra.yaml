# Google Cloud A3 Ultra: two RoCE adapters and two H200s under each of four PCIe roots.
# Adapters: GoogleCloudPlatform/cluster-toolkit. The GPUs and netdevs are the A4's, from DraNet's documentation.
# Unverified: the rate and PCI ID. Placeholders: the PCIe root numbers.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
adapters:
  - linkType: roce
    rateGbps: 400
    driver: mlx5_core
    pciID: "15b3:101e"
    devices:
      - {ibdev: mlx5_0, pci: "0000:91:00.0", pcieRoot: "pci0000:8c", numaNode: 0, netdev: gpu0rdma0}
      - {ibdev: mlx5_1, pci: "0000:92:00.0", pcieRoot: "pci0000:8c", numaNode: 0, netdev: gpu1rdma0}
      - {ibdev: mlx5_2, pci: "0000:98:00.0", pcieRoot: "pci0000:93", numaNode: 0, netdev: gpu2rdma0}
      - {ibdev: mlx5_3, pci: "0000:99:00.0", pcieRoot: "pci0000:93", numaNode: 0, netdev: gpu3rdma0}
      - {ibdev: mlx5_4, pci: "0000:c6:00.0", pcieRoot: "pci0000:c1", numaNode: 1, netdev: gpu4rdma0}
      - {ibdev: mlx5_5, pci: "0000:c7:00.0", pcieRoot: "pci0000:c1", numaNode: 1, netdev: gpu5rdma0}
      - {ibdev: mlx5_6, pci: "0000:cd:00.0", pcieRoot: "pci0000:c8", numaNode: 1, netdev: gpu6rdma0}
      - {ibdev: mlx5_7, pci: "0000:ce:00.0", pcieRoot: "pci0000:c8", numaNode: 1, netdev: gpu7rdma0}
gpus:
  - {pci: "0000:8f:00.0", pcieRoot: "pci0000:8c", numaNode: 0}
  - {pci: "0000:90:00.0", pcieRoot: "pci0000:8c", numaNode: 0}
  - {pci: "0000:96:00.0", pcieRoot: "pci0000:93", numaNode: 0}
  - {pci: "0000:97:00.0", pcieRoot: "pci0000:93", numaNode: 0}
  - {pci: "0000:c4:00.0", pcieRoot: "pci0000:c1", numaNode: 1}
  - {pci: "0000:c5:00.0", pcieRoot: "pci0000:c1", numaNode: 1}
  - {pci: "0000:cb:00.0", pcieRoot: "pci0000:c8", numaNode: 1}
  - {pci: "0000:cc:00.0", pcieRoot: "pci0000:c8", numaNode: 1}
