# AWS p5.48xlarge: four EFAs and one H100 under each of eight PCIe roots.
# Addresses and topology: the hwloc files in the tests of ai-dynamo/nixl.
apiVersion: fabric-dra.io/v1alpha1
kind: FakeProfile
adapters:
  - linkType: efa
    rateGbps: 100
    driver: efa
    pciID: "1d0f:efa1"
    devices:
      - {ibdev: rdmap79s0, pci: "0000:4f:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap80s0, pci: "0000:50:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap81s0, pci: "0000:51:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap82s0, pci: "0000:52:00.0", pcieRoot: "pci0000:44", numaNode: 0}
      - {ibdev: rdmap96s0, pci: "0000:60:00.0", pcieRoot: "pci0000:55", numaNode: 0}
      - {ibdev: rdmap97s0, pci: "0000:61:00.0", pcieRoot: "pci0000:55", numaNode: 0}
      - {ibdev: rdmap98s0, pci: "0000:62:00.0", pcieRoot: "pci0000:55", numaNode: 0}
      - {ibdev: rdmap99s0, pci: "0000:63:00.0", pcieRoot: "pci0000:55", numaNode: 0}
      - {ibdev: rdmap113s0, pci: "0000:71:00.0", pcieRoot: "pci0000:66", numaNode: 0}
      - {ibdev: rdmap114s0, pci: "0000:72:00.0", pcieRoot: "pci0000:66", numaNode: 0}
      - {ibdev: rdmap115s0, pci: "0000:73:00.0", pcieRoot: "pci0000:66", numaNode: 0}
      - {ibdev: rdmap116s0, pci: "0000:74:00.0", pcieRoot: "pci0000:66", numaNode: 0}
      - {ibdev: rdmap130s0, pci: "0000:82:00.0", pcieRoot: "pci0000:77", numaNode: 0}
      - {ibdev: rdmap131s0, pci: "0000:83:00.0", pcieRoot: "pci0000:77", numaNode: 0}
      - {ibdev: rdmap132s0, pci: "0000:84:00.0", pcieRoot: "pci0000:77", numaNode: 0}
      - {ibdev: rdmap133s0, pci: "0000:85:00.0", pcieRoot: "pci0000:77", numaNode: 0}
      - {ibdev: rdmap147s0, pci: "0000:93:00.0", pcieRoot: "pci0000:88", numaNode: 1}
      - {ibdev: rdmap148s0, pci: "0000:94:00.0", pcieRoot: "pci0000:88", numaNode: 1}
      - {ibdev: rdmap149s0, pci: "0000:95:00.0", pcieRoot: "pci0000:88", numaNode: 1}
      - {ibdev: rdmap150s0, pci: "0000:96:00.0", pcieRoot: "pci0000:88", numaNode: 1}
      - {ibdev: rdmap164s0, pci: "0000:a4:00.0", pcieRoot: "pci0000:99", numaNode: 1}
      - {ibdev: rdmap165s0, pci: "0000:a5:00.0", pcieRoot: "pci0000:99", numaNode: 1}
      - {ibdev: rdmap166s0, pci: "0000:a6:00.0", pcieRoot: "pci0000:99", numaNode: 1}
      - {ibdev: rdmap167s0, pci: "0000:a7:00.0", pcieRoot: "pci0000:99", numaNode: 1}
      - {ibdev: rdmap181s0, pci: "0000:b5:00.0", pcieRoot: "pci0000:aa", numaNode: 1}
      - {ibdev: rdmap182s0, pci: "0000:b6:00.0", pcieRoot: "pci0000:aa", numaNode: 1}
      - {ibdev: rdmap183s0, pci: "0000:b7:00.0", pcieRoot: "pci0000:aa", numaNode: 1}
      - {ibdev: rdmap184s0, pci: "0000:b8:00.0", pcieRoot: "pci0000:aa", numaNode: 1}
      - {ibdev: rdmap198s0, pci: "0000:c6:00.0", pcieRoot: "pci0000:bb", numaNode: 1}
      - {ibdev: rdmap199s0, pci: "0000:c7:00.0", pcieRoot: "pci0000:bb", numaNode: 1}
      - {ibdev: rdmap200s0, pci: "0000:c8:00.0", pcieRoot: "pci0000:bb", numaNode: 1}
      - {ibdev: rdmap201s0, pci: "0000:c9:00.0", pcieRoot: "pci0000:bb", numaNode: 1}
gpus:
  - {pci: "0000:53:00.0", pcieRoot: "pci0000:44", numaNode: 0}
  - {pci: "0000:64:00.0", pcieRoot: "pci0000:55", numaNode: 0}
  - {pci: "0000:75:00.0", pcieRoot: "pci0000:66", numaNode: 0}
  - {pci: "0000:86:00.0", pcieRoot: "pci0000:77", numaNode: 0}
  - {pci: "0000:97:00.0", pcieRoot: "pci0000:88", numaNode: 1}
  - {pci: "0000:a8:00.0", pcieRoot: "pci0000:99", numaNode: 1}
  - {pci: "0000:b9:00.0", pcieRoot: "pci0000:aa", numaNode: 1}
  - {pci: "0000:ca:00.0", pcieRoot: "pci0000:bb", numaNode: 1}
