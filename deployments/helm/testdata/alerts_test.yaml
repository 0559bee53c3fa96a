rule_files: [../fabric-dra/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'fabric_dra_adapter_active{node="a",ibdev="mlx5_0"}', values: 1 0+0x40}
      - {series: 'fabric_dra_adapter_active{node="a",ibdev="mlx5_1"}', values: 1+0x41}
      - {series: 'fabric_dra_adapter_degraded{node="a",ibdev="mlx5_1",cause="Rate"}', values: 1+0x41}
      # Its cable is being replaced.
      - {series: 'fabric_dra_adapter_active{node="a",ibdev="mlx5_2"}', values: 0+0x41}
      - {series: 'fabric_dra_adapter_degraded{node="a",ibdev="mlx5_2",cause="Rate"}', values: 1+0x41}
      - {series: 'fabric_dra_adapter_cordoned{node="a",ibdev="mlx5_2"}', values: 1+0x41}
      - {series: 'fabric_dra_claims{node="a",use="unused"}', values: 1+0x41}
      - {series: 'fabric_dra_claims{node="b",use="unknown"}', values: 1+0x41}
    alert_rule_test:
      - {eval_time: 2m, alertname: FabricAdapterDown}
      - eval_time: 4m
        alertname: FabricAdapterDown
        exp_alerts:
          - exp_labels: {severity: warning, node: a, ibdev: mlx5_0}
            exp_annotations: {summary: "Adapter mlx5_0 of a is down or gone, and its groups take no new claims."}
      - eval_time: 4m
        alertname: FabricAdapterDegraded
        exp_alerts:
          - exp_labels: {severity: warning, node: a, ibdev: mlx5_1, cause: Rate}
            exp_annotations: {summary: "Adapter mlx5_1 of a is degraded by Rate; `kubectl fabric doctor` says what to do."}
      - eval_time: 35m
        alertname: FabricGrantUnused
        exp_alerts:
          - exp_labels: {severity: warning, node: a, use: unused}
            exp_annotations: {summary: Pods on a hold a grant and no verbs object; they may have fallen back to TCP.}
