rule_files: [../fabric-dra/files/operator-alerts.yaml]
tests:
  - name: the operator
    interval: 1m
    input_series:
      - {series: 'fabric_dra_model_deployments{job="ours",instance="a"}', values: 0x60 stale}
      - series: controller_runtime_reconcile_errors_total{job="ours",instance="a",controller="modeldeployment"}
        values: 0+1x60
      # One error is no alert, and neither are another operator's.
      - series: controller_runtime_reconcile_errors_total{job="ours",instance="a",controller="kvcachebackend"}
        values: 0 1x60
      - series: controller_runtime_reconcile_errors_total{job="theirs",instance="b",controller="kvcachebackend"}
        values: 0+1x60
    alert_rule_test:
      - eval_time: 35m
        alertname: FabricOperatorFailing
        exp_alerts:
          - exp_labels: {severity: warning, controller: modeldeployment}
            exp_annotations: {summary: The operator keeps failing to reconcile a modeldeployment; see its log.}
      - {eval_time: 65m, alertname: FabricOperatorDown}
      - eval_time: 75m
        alertname: FabricOperatorDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No operator leads, or none is scraped; changes to backends and ModelDeployments may be waiting.
  - name: conditions
    interval: 1m
    input_series:
      - {series: 'fabric_dra_backend_condition{backend="a",type="Ready",status="False",reason="A"}', values: 1x20 stale}
      - {series: 'fabric_dra_backend_condition{backend="a",type="Ready",status="False",reason="B"}', values: _x21 1x20}
      - {series: 'fabric_dra_backend_condition{backend="a",type="NetworkPolicyReady",status="True"}', values: 1x40}
      - {series: 'fabric_dra_backend_condition{backend="b",type="Ready",status="True"}', values: 1x40}
      - {series: 'fabric_dra_backend_condition{backend="b",type="NetworkPolicyReady",status="False"}', values: 1x40}
      - {series: 'fabric_dra_backend_condition{backend="b",type="UpToDate",status="False"}', values: 1x1500}
      - {series: 'fabric_dra_model_deployments_by_condition{type="UpToDate",status="False"}', values: 2x1500}
      - {series: 'fabric_dra_model_deployments_by_condition{type="UpToDate",status="True"}', values: 7x1500}
      - {series: 'fabric_dra_model_deployments_by_condition{type="FabricReady",status="False"}', values: 2x40}
      - {series: 'fabric_dra_model_deployments_by_condition{type="FabricReady",status="True"}', values: 7x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: FabricBackendNotReady}
      - eval_time: 35m
        alertname: FabricBackendNotReady
        exp_alerts:
          - exp_labels: {severity: warning, backend: a}
            exp_annotations: {summary: Backend a is not ready; see kubectl describe kvb a.}
      - eval_time: 35m
        alertname: FabricBackendOpen
        exp_alerts:
          - exp_labels: {severity: info, backend: b}
            exp_annotations: {summary: "Backend b has a port that is open to every Pod, and no authentication."}
      - eval_time: 35m
        alertname: FabricDeploymentsLackFabric
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 2 ModelDeployments have no working fabric; see kubectl get mdep --all-namespaces.
      - {eval_time: 23h, alertname: FabricPodsOutOfDate}
      - eval_time: 25h
        alertname: FabricPodsOutOfDate
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: 3 backends and ModelDeployments wait for their owners; see their condition UpToDate.
