# Alerts on the output of `comm-tune stats --prometheus --since 1d`. Each value covers that period, so none needs rate().
groups:
  - name: comm-tune
    rules:
      # One user's evidence could be forged, or come from that user's own limits.
      - alert: CommTuneSuspectNode
        expr: comm_tune_suspect_failed_launches >= 2 and ignoring(finding) comm_tune_suspect_users >= 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} failed {{ $value }} launches ({{ $labels.finding }})"
          action: "comm-tune check --node {{ $labels.node }}"

      - alert: CommTuneWidespreadFailures
        expr: comm_tune_unexplained_pairs >= 5
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pairs of nodes failed, and no single node explains them"

      - alert: CommTuneNotChecking
        expr: >
          comm_tune_finding_launches_total{finding=~"not-checked|bad-config"}
            / ignoring(finding) group_left() (comm_tune_launches_total >= 20) > 0.05
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the launches ran without checks ({{ $labels.finding }})"

      - alert: CommTuneSlowLaunches
        expr: comm_tune_launch_cost_seconds{quantile="0.5"} > 0.5
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "The checks delay the median launch by {{ $value }} s"
