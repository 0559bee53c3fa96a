groups:
  - name: fabric-dra
    rules:
      - alert: FabricAdapterDown
        expr: fabric_dra_adapter_active == 0 unless fabric_dra_adapter_cordoned
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Adapter {{ $labels.ibdev }} of {{ $labels.node }} is down or gone, and its groups take no new claims."
      - alert: FabricAdapterDegraded
        expr: fabric_dra_adapter_degraded unless ignoring (cause) fabric_dra_adapter_cordoned
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Adapter {{ $labels.ibdev }} of {{ $labels.node }} is degraded by {{ $labels.cause }}; `kubectl fabric doctor` says what to do."
      - alert: FabricAdapterLeftCordoned
        expr: fabric_dra_adapter_cordoned
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Adapter {{ $labels.ibdev }} of {{ $labels.node }} has been cordoned for a day, and its groups take no new claims."
      - alert: FabricLinkFlapping
        expr: increase(fabric_dra_port_link_downs_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The link of {{ $labels.ibdev }} on {{ $labels.node }} keeps going down; check its cable and switch port."
      - alert: FabricGrantUnused
        expr: fabric_dra_claims{use="unused"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pods on {{ $labels.node }} hold a grant and no verbs object; they may have fallen back to TCP."
      - alert: FabricClaimsFailing
        expr: increase(fabric_dra_claim_operation_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The driver on {{ $labels.node }} cannot {{ $labels.operation }} a claim; see the Pod's events."
      - alert: FabricDriverDegraded
        expr: fabric_dra_config_valid == 0 or fabric_dra_unreadable_records > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The driver on {{ $labels.node }} cannot read its config or a record; see its log."
