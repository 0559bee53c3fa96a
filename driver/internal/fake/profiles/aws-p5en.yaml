# AWS p5en.48xlarge: four EFAs and two H200s under each of four PCIe roots.
# Addresses and topology: the hwloc files in the tests of ai-dynamo/nixl.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
adapters:
  - linkType: efa
    rateGbps: 200
    driver: efa
    pciID: "1d0f:efa2"
    devices:
      - {ibdev: rdmap85s0, pci: "0000:55:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap86s0, pci: "0000:56:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap87s0, pci: "0000:57:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap88s0, pci: "0000:58:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap110s0, pci: "0000:6e:00.0", pcieRoot: "pci0000:5d", numaNode: 0}
      - {ibdev: rdmap111s0, pci: "0000:6f:00.0", pcieRoot: "pci0000:5d", numaNode: 0}
      - {ibdev: rdmap112s0, pci: "0000:70:00.0", pcieRoot: "pci0000:5d", numaNode: 0}
      - {ibdev: rdmap113s0, pci: "0000:71:00.0", pcieRoot: "pci0000:5d", numaNode: 0}
      - {ibdev: rdmap135s0, pci: "0000:87:00.0", pcieRoot: "pci0000:76", numaNode: 1}
      - {ibdev: rdmap136s0, pci: "0000:88:00.0", pcieRoot: "pci0000:76", numaNode: 1}
      - {ibdev: rdmap137s0, pci: "0000:89:00.0", pcieRoot: "pci0000:76", numaNode: 1}
      - {ibdev: rdmap138s0, pci: "0000:8a:00.0", pcieRoot: "pci0000:76", numaNode: 1}
      - {ibdev: rdmap160s0, pci: "0000:a0:00.0", pcieRoot: "pci0000:8f", numaNode: 1}
      - {ibdev: rdmap161s0, pci: "0000:a1:00.0", pcieRoot: "pci0000:8f", numaNode: 1}
      - {ibdev: rdmap162s0, pci: "0000:a2:00.0", pcieRoot: "pci0000:8f", numaNode: 1}
      - {ibdev: rdmap163s0, pci: "0000:a3:00.0", pcieRoot: "pci0000:8f", numaNode: 1}
gpus:
  - {pci: "0000:59:00.0", pcieRoot: "pci0000:44", numaNode: 0}
  - {pci: "0000:5a:00.0", pcieRoot: "pci0000:44", numaNode: 0}
  - {pci: "0000:72:00.0", pcieRoot: "pci0000:5d", numaNode: 0}
  - {pci: "0000:73:00.0", pcieRoot: "pci0000:5d", numaNode: 0}
  - {pci: "0000:8b:00.0", pcieRoot: "pci0000:76", numaNode: 1}
  - {pci: "0000:8c:00.0", pcieRoot: "pci0000:76", numaNode: 1}
  - {pci: "0000:a4:00.0", pcieRoot: "pci0000:8f", numaNode: 1}
  - {pci: "0000:a5:00.0", pcieRoot: "pci0000:8f", numaNode: 1}
