# For `promtool test rules`. Each rule has series that must fire it, and series that must not.
rule_files: [../../examples/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'comm_tune_suspect_failed_launches{node="n5",finding="rail-lost"}', values: 9x70}
      - {series: 'comm_tune_suspect_users{node="n5"}', values: 3x70}
      - {series: comm_tune_unexplained_pairs, values: 12x70}
      - {series: comm_tune_launches_total, values: 100x70}
      - {series: 'comm_tune_finding_launches_total{finding="not-checked"}', values: 25x70}
      - {series: 'comm_tune_launch_cost_seconds{quantile="0.5"}', values: 2x70}
    alert_rule_test:
      - eval_time: 5m
        alertname: CommTuneSuspectNode
        exp_alerts:
          - exp_labels: {node: n5, finding: rail-lost, severity: warning}
            exp_annotations: {summary: n5 failed 9 launches (rail-lost), action: comm-tune check --node n5}
      - eval_time: 5m
        alertname: CommTuneWidespreadFailures
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "12 pairs of nodes failed, and no single node explains them"}
      - eval_time: 5m
        alertname: CommTuneNotChecking
        exp_alerts:
          - exp_labels: {finding: not-checked, severity: warning}
            exp_annotations: {summary: 25% of the launches ran without checks (not-checked)}
      - {eval_time: 5m, alertname: CommTuneSlowLaunches}
      - eval_time: 65m
        alertname: CommTuneSlowLaunches
        exp_alerts:
          - exp_labels: {quantile: "0.5", severity: info}
            exp_annotations: {summary: The checks delay the median launch by 2 s}
  - interval: 1m
    input_series:
      - {series: 'comm_tune_suspect_failed_launches{node="n5",finding="rail-lost"}', values: 9x70}
      - {series: 'comm_tune_suspect_users{node="n5"}', values: 1x70}
      - {series: comm_tune_unexplained_pairs, values: 1x70}
      - {series: comm_tune_launches_total, values: 100x70}
      - {series: 'comm_tune_finding_launches_total{finding="not-checked"}', values: 2x70}
      - {series: 'comm_tune_finding_launches_total{finding="small-shm"}', values: 90x70}
      - {series: 'comm_tune_launch_cost_seconds{quantile="0.5"}', values: 0.02x70}
      - {series: 'comm_tune_launch_cost_seconds{quantile="0.99"}', values: 2x70}
    alert_rule_test:
      - {eval_time: 65m, alertname: CommTuneSuspectNode}
      - {eval_time: 65m, alertname: CommTuneWidespreadFailures}
      - {eval_time: 65m, alertname: CommTuneNotChecking}
      - {eval_time: 65m, alertname: CommTuneSlowLaunches}
