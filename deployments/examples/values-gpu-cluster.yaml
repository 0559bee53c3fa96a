# Chart values for nodes with InfiniBand rails, and storage on InfiniBand or RoCE.
driver:
  config:
    adapters:
      - selector: device.attributes["fabric-dra.io"].virtualFunction
        exclusive: true
    groups:
      - name: compute
        selector: >-
          device.attributes["fabric-dra.io"].linkType == "infiniband" &&
          device.attributes["fabric-dra.io"].rail
        default: true
        minActive: 8
      # Storage on InfiniBand, even where its cards and their rate are those of the rails.
      - name: storage-ib
        selector: >-
          device.attributes["fabric-dra.io"].linkType == "infiniband" &&
          !device.attributes["fabric-dra.io"].rail &&
          device.attributes["fabric-dra.io"].rateGbps > 0
        minActive: 1
      - name: storage
        selector: >-
          device.attributes["fabric-dra.io"].linkType == "roce" &&
          device.attributes["fabric-dra.io"].rateGbps > 0
        minActive: 1
    ceiling: {memlock: 512Gi}

classes:
  compute:
    config: {exportEnv: [nccl]}
  # Only for namespaces labelled fabric-dra.io/allow-management=true.
  diagnostics:
    like: compute
    config: {management: [umad]}
  efa: {enabled: false}
