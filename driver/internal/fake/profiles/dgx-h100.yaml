# NVIDIA DGX H100: a ConnectX-7 beside each of eight GPUs, and two dual-port storage cards.
# Compute adapters: NVIDIA's DGX H100 and BasePOD guides. Unverified: the GPUs' and storage cards' addresses.
# Placeholders: the PCIe root numbers, and the storage ports' mode, rate and netdevs, which differ between sites.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
extendedResource: {name: rdma/ib, count: 64}
adapters:
  - linkType: infiniband
    rateGbps: 400
    driver: mlx5_core
    pciID: "15b3:1021"
    firmware: 28.41.1000
    devices:
      - {ibdev: mlx5_0, pci: "0000:18:00.0", pcieRoot: "pci0000:15", numaNode: 0, netdev: ibp24s0}
      - {ibdev: mlx5_3, pci: "0000:40:00.0", pcieRoot: "pci0000:3d", numaNode: 0, netdev: ibp64s0}
      - {ibdev: mlx5_4, pci: "0000:4f:00.0", pcieRoot: "pci0000:4c", numaNode: 0, netdev: ibp79s0}
      - {ibdev: mlx5_5, pci: "0000:5e:00.0", pcieRoot: "pci0000:5b", numaNode: 0, netdev: ibp94s0}
      - {ibdev: mlx5_6, pci: "0000:9a:00.0", pcieRoot: "pci0000:97", numaNode: 1, netdev: ibp154s0}
      - {ibdev: mlx5_9, pci: "0000:c0:00.0", pcieRoot: "pci0000:bd", numaNode: 1, netdev: ibp192s0}
      - {ibdev: mlx5_10, pci: "0000:ce:00.0", pcieRoot: "pci0000:cb", numaNode: 1, netdev: ibp206s0}
      - {ibdev: mlx5_11, pci: "0000:dc:00.0", pcieRoot: "pci0000:d9", numaNode: 1, netdev: ibp220s0}
  - linkType: roce
    rateGbps: 200
    driver: mlx5_core
    pciID: "15b3:1021"
    devices:
      - {ibdev: mlx5_1, pci: "0000:29:00.0", pcieRoot: "pci0000:26", numaNode: 0, netdev: enp41s0f0np0}
      - {ibdev: mlx5_2, pci: "0000:29:00.1", pcieRoot: "pci0000:26", numaNode: 0, netdev: enp41s0f1np1}
      - {ibdev: mlx5_7, pci: "0000:aa:00.0", pcieRoot: "pci0000:a7", numaNode: 1, netdev: enp170s0f0np0}
      - {ibdev: mlx5_8, pci: "0000:aa:00.1", pcieRoot: "pci0000:a7", numaNode: 1, netdev: enp170s0f1np1}
gpus:
  - {pci: "0000:1b:00.0", pcieRoot: "pci0000:15", numaNode: 0}
  - {pci: "0000:43:00.0", pcieRoot: "pci0000:3d", numaNode: 0}
  - {pci: "0000:52:00.0", pcieRoot: "pci0000:4c", numaNode: 0}
  - {pci: "0000:61:00.0", pcieRoot: "pci0000:5b", numaNode: 0}
  - {pci: "0000:9d:00.0", pcieRoot: "pci0000:97", numaNode: 1}
  - {pci: "0000:c3:00.0", pcieRoot: "pci0000:bd", numaNode: 1}
  - {pci: "0000:d1:00.0", pcieRoot: "pci0000:cb", numaNode: 1}
  - {pci: "0000:df:00.0", pcieRoot: "pci0000:d9", numaNode: 1}
