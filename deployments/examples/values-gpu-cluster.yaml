# Chart values for nodes with a compute and a storage fabric.
driver:
  config:
    adapters:
      - selector: device.attributes["fabric-dra.io"].virtualFunction
        exclusive: true
    groups:
      - name: compute
        selector: device.attributes["fabric-dra.io"].rail
        default: true
        minActive: 8
      # The InfiniBand ports that are not rails, even on like cards at the rails' rate. Test for roce if storage is that.
      - name: storage
        selector: >-
          !device.attributes["fabric-dra.io"].rail &&
          device.attributes["fabric-dra.io"].linkType == "infiniband" &&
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
