# AWS p6-b200.48xlarge: two EFAs and two B200s under each of four PCIe roots.
# Addresses and topology: the hwloc files in the tests of ai-dynamo/nixl.
# Inferred: that the two ConnectX-7 functions manage the NVSwitches. Their rate is a placeholder.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
adapters:
  - linkType: efa
    rateGbps: 400
    driver: efa
    pciID: "1d0f:efa3"
    devices:
      - {ibdev: rdmap79s0, pci: "0000:4f:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap80s0, pci: "0000:50:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap96s0, pci: "0000:60:00.0", pcieRoot: "pci0000:55", numaNode: 0}
      - {ibdev: rdmap97s0, pci: "0000:61:00.0", pcieRoot: "pci0000:55", numaNode: 0}
      - {ibdev: rdmap113s0, pci: "0000:71:00.0", pcieRoot: "pci0000:66", numaNode: 1}
      - {ibdev: rdmap114s0, pci: "0000:72:00.0", pcieRoot: "pci0000:66", numaNode: 1}
      - {ibdev: rdmap132s0, pci: "0000:84:00.0", pcieRoot: "pci0000:79", numaNode: 1}
      - {ibdev: rdmap133s0, pci: "0000:85:00.0", pcieRoot: "pci0000:79", numaNode: 1}
  - linkType: infiniband
    rateGbps: 100
    driver: mlx5_core
    pciID: "15b3:1021"
    nvswitch: true
    devices:
      - {ibdev: ibp115s0f0, pci: "0000:73:00.0", pcieRoot: "pci0000:66", numaNode: 1, netdev: ibp115s0f0}
      - {ibdev: ibp116s0f0, pci: "0000:74:00.0", pcieRoot: "pci0000:66", numaNode: 1, netdev: ibp116s0f0}
gpus:
  - {pci: "0000:51:00.0", pcieRoot: "pci0000:44", numaNode: 0}
  - {pci: "0000:52:00.0", pcieRoot: "pci0000:44", numaNode: 0}
  - {pci: "0000:62:00.0", pcieRoot: "pci0000:55", numaNode: 0}
  - {pci: "0000:63:00.0", pcieRoot: "pci0000:55", numaNode: 0}
  - {pci: "0000:75:00.0", pcieRoot: "pci0000:66", numaNode: 1}
  - {pci: "0000:76:00.0", pcieRoot: "pci0000:66", numaNode: 1}
  - {pci: "0000:86:00.0", pcieRoot: "pci0000:79", numaNode: 1}
  - {pci: "0000:87:00.0", pcieRoot: "pci0000:79", numaNode: 1}
