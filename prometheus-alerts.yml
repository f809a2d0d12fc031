# Alert rules for effect-pulse. Some need Diagnosis.layerGauges in a process that is scraped: see docs/monitoring.md.
groups:
  - name: effect-pulse
    rules:
      - alert: PulseTaskListUnserved
        expr: max by (task_list) (pulse_unserved) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker can take {{ $value }} of the tasks on task list {{ $labels.task_list }}.
          description: Start a worker that has their handlers. pulse diagnose --task-list names them.

      - alert: PulseBacklogGrowing
        expr: |
          max by (task_list) (pulse_backlog) > 100
            and max by (task_list) (deriv(pulse_backlog[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The backlog of task list {{ $labels.task_list }} has grown to {{ $value }}.
          description: Work arrives faster than it ends. pulse diagnose --task-list names the setting that holds it back.

      - alert: PulseRetryRateHigh
        expr: |
          sum by (activity) (rate(pulse_retries_total[5m])) / sum by (activity) (rate(pulse_attempts_total[5m])) > 0.5
            and sum by (activity) (increase(pulse_attempts_total[5m])) >= 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Of the attempts of {{ $labels.activity }}, {{ $value | humanizePercentage }} fail and are retried.
          description: Check the service that it calls. pulse failures gives the error codes.

      # A series first appears with the count of 1, in which increase sees no change.
      - alert: PulseRunsFailed
        expr: |
          sum by (workflow) (
            (last_over_time(pulse_runs_total{outcome=~"failed|timedOut"}[15m]) unless pulse_runs_total offset 15m)
              or increase(pulse_runs_total{outcome=~"failed|timedOut"}[15m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Runs of {{ $labels.workflow }} have failed or timed out in the last 15 minutes.
          description: pulse failures gives their causes. Resume them, or dismiss them.

      - alert: PulseRunsParked
        expr: max(pulse_parked_runs) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Runs are parked, {{ $value }} in all.
          description: List them with pulse list --status parked, and diagnose one for the reason.

      - alert: PulseStuck
        expr: max by (cause) (pulse_stuck) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Work is stuck with the finding {{ $labels.cause }}, in {{ $value }} places.
          description: It does not go on by itself, and is in no backlog. pulse diagnose names each, with its repair.

      - alert: PulseGaugesMissing
        expr: absent(pulse_gauges_timestamp_seconds) or time() - max(pulse_gauges_timestamp_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Nothing reports on unserved task lists and parked runs.
          description: The process with Diagnosis.layerGauges is down, is not scraped, or cannot read the store.
