# Cases for `promtool test rules`. Each alert must fire for one series, and stay quiet for its nearest neighbour.
rule_files: [../../prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'pulse_unserved{task_list="emails"}', values: 0 0 7x30 }
      - { series: 'pulse_unserved{task_list="restarted"}', values: 0 3 0x30 }
      - { series: 'pulse_backlog{task_list="growing",instance="a"}', values: 0+50x30 }
      - { series: 'pulse_backlog{task_list="growing",instance="b"}', values: 0+50x30 }
      - { series: 'pulse_backlog{task_list="draining"}', values: 5000-50x30 }
      - { series: 'pulse_backlog{task_list="small"}', values: 0+1x30 }
      - { series: 'pulse_attempts_total{activity="Charge",outcome="failed"}', values: 0+80x30 }
      - { series: 'pulse_attempts_total{activity="Charge",outcome="succeeded"}', values: 0+20x30 }
      - { series: 'pulse_retries_total{activity="Charge",category="NETWORK"}', values: 0+80x30 }
      - { series: 'pulse_attempts_total{activity="Ship",outcome="succeeded"}', values: 0+100x30 }
      - { series: 'pulse_retries_total{activity="Ship",category="NETWORK"}', values: 0+10x30 }
      - { series: 'pulse_attempts_total{activity="Rare",outcome="failed"}', values: 0+1x30 }
      - { series: 'pulse_retries_total{activity="Rare",category="NETWORK"}', values: 0+1x30 }
      - { series: 'pulse_stuck{cause="LINE_HELD"}', values: 0x10 1x20 }
      - { series: 'pulse_stuck{cause="OUTBOX_STUCK"}', values: 0x18 1 1 0x10 }
      - { series: pulse_parked_runs, values: 0x10 2x20 }
      - { series: pulse_gauges_timestamp_seconds, values: 0+60x20 1200x10 }
    promql_expr_test:
      - expr: count by (alertname, task_list, activity) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
      - expr: count by (alertname, task_list, activity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PulseTaskListUnserved",task_list="emails"}', value: 1 }
          - { labels: '{alertname="PulseBacklogGrowing",task_list="growing"}', value: 1 }
          - { labels: '{alertname="PulseRetryRateHigh",activity="Charge"}', value: 1 }
          - { labels: '{alertname="PulseRunsParked"}', value: 1 }
          - { labels: '{alertname="PulseStuck"}', value: 1 }
      - expr: count(ALERTS{alertstate="firing",alertname="PulseGaugesMissing"})
        eval_time: 30m
        exp_samples: [{ labels: "{}", value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'pulse_runs_total{workflow="First",outcome="failed"}', values: _x28 1x30 }
      - { series: 'pulse_runs_total{workflow="Again",outcome="timedOut"}', values: 4x28 5x30 }
      - { series: 'pulse_runs_total{workflow="Earlier",outcome="failed"}', values: 4x60 }
      - { series: 'pulse_runs_total{workflow="Stopped",outcome="cancelled"}', values: 0+1x60 }
    promql_expr_test:
      - expr: count by (workflow) (ALERTS{alertstate="firing",alertname="PulseRunsFailed"})
        eval_time: 30m
        exp_samples: [{ labels: '{workflow="First"}', value: 1 }, { labels: '{workflow="Again"}', value: 1 }]
      - expr: ALERTS{alertname="PulseRunsFailed"}
        eval_time: 50m
        exp_samples: []
