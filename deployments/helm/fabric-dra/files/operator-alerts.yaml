# The aggregations drop the operator's Pod and the reason, so that a change of either does not restart `for`.
groups:
  - name: fabric-dra-operator
    rules:
      - alert: FabricOperatorDown
        expr: absent(fabric_dra_model_deployments)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No operator leads, or none is scraped; changes to backends and ModelDeployments may be waiting."
      - alert: FabricOperatorFailing
        # Other operators have this metric too.
        expr: >-
          sum by (controller) (increase(controller_runtime_reconcile_errors_total[20m])
          and on (job, instance) fabric_dra_model_deployments) > 0
        # Longer than the window, which is longer than the longest pause between two tries.
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The operator keeps failing to reconcile a {{ $labels.controller }}; see its log."
      - alert: FabricBackendNotReady
        expr: max by (backend) (fabric_dra_backend_condition{type="Ready",status="False"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Backend {{ $labels.backend }} is not ready; see kubectl describe kvb {{ $labels.backend }}."
      - alert: FabricBackendOpen
        expr: max by (backend) (fabric_dra_backend_condition{type="NetworkPolicyReady",status="False"})
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Backend {{ $labels.backend }} has a port that is open to every Pod, and no authentication."
      - alert: FabricDeploymentsLackFabric
        expr: sum(fabric_dra_model_deployments_by_condition{type="FabricReady",status="False"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ModelDeployments have no working fabric; see kubectl get mdep --all-namespaces."
      - alert: FabricPodsOutOfDate
        expr: >-
          sum(fabric_dra_backend_condition{type="UpToDate",status="False"}
          or fabric_dra_model_deployments_by_condition{type="UpToDate",status="False"})
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} backends and ModelDeployments wait for their owners; see their condition UpToDate."
