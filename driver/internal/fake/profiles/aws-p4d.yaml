# AWS p4d.24xlarge: one EFA and two A100s under each of four PCIe roots.
# Addresses and topology: the hwloc files in the tests of ai-dynamo/nixl.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
adapters:
  - linkType: efa
    rateGbps: 100
    driver: efa
    pciID: "1d0f:efa0"
    devices:
      - {ibdev: rdmap16s27, pci: "0000:10:1b.0", pcieRoot: "pci0000:10", numaNode: 0}
      - {ibdev: rdmap32s27, pci: "0000:20:1b.0", pcieRoot: "pci0000:20", numaNode: 0}
      - {ibdev: rdmap144s27, pci: "0000:90:1b.0", pcieRoot: "pci0000:90", numaNode: 1}
      - {ibdev: rdmap160s27, pci: "0000:a0:1b.0", pcieRoot: "pci0000:a0", numaNode: 1}
gpus:
  - {pci: "0000:10:1c.0", pcieRoot: "pci0000:10", numaNode: 0}
  - {pci: "0000:10:1d.0", pcieRoot: "pci0000:10", numaNode: 0}
  - {pci: "0000:20:1c.0", pcieRoot: "pci0000:20", numaNode: 0}
  - {pci: "0000:20:1d.0", pcieRoot: "pci0000:20", numaNode: 0}
  - {pci: "0000:90:1c.0", pcieRoot: "pci0000:90", numaNode: 1}
  - {pci: "0000:90:1d.0", pcieRoot: "pci0000:90", numaNode: 1}
  - {pci: "0000:a0:1c.0", pcieRoot: "pci0000:a0", numaNode: 1}
  - {pci: "0000:a0:1d.0", pcieRoot: "pci0000:a0", numaNode: 1}
