rule_files: [../../../docs/deploy/alerts.yml]
tests:
  - name: a healthy pair, and a long init beside it, raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="lakefeed",instance="a"}', values: 1+0x20}
      - {series: 'up{job="lakefeed",instance="b"}', values: 1+0x20}
      - {series: 'lakefeed_role{job="lakefeed",instance="a",role="writer"}', values: 1+0x20}
      - {series: 'lakefeed_role{job="lakefeed",instance="b",role="writer"}', values: 0+0x20}
      - {series: 'lakefeed_phase{job="lakefeed",instance="a",phase="streaming"}', values: 1+0x20}
      - {series: 'lakefeed_lag_seconds{job="lakefeed",instance="a"}', values: 30+0x20}
      - {series: 'lakefeed_paused{job="lakefeed",instance="a"}', values: 0+0x20}
      - {series: 'lakefeed_phase{job="lakefeed-new",instance="c",phase="streaming"}', values: 0+0x20}
      - {series: 'lakefeed_lag_seconds{job="lakefeed-new",instance="c"}', values: 9000+0x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="lakefeed-down",instance="b"}', values: 0+0x20}
      - {series: 'lakefeed_phase{job="lakefeed",instance="a",phase="streaming"}', values: 1+0x20}
      - {series: 'lakefeed_lag_seconds{job="lakefeed",instance="a"}', values: 900+0x20}
      - {series: 'lakefeed_paused{job="lakefeed",instance="a"}', values: 1+0x20}
      - {series: 'lakefeed_retained_log_bytes{job="lakefeed",instance="a"}', values: 21474836480+0x20}
      - {series: 'lakefeed_projection_delay_seconds{job="lakefeed",instance="a"}', values: 900+0x20}
      - {series: 'lakefeed_table_unhealthy{job="lakefeed",instance="a",table="public.fx"}', values: 1+0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="LakefeedNoWriter"}', value: 1}
          - {labels: '{alertname="LakefeedPaused"}', value: 1}
          - {labels: '{alertname="LakefeedLagging"}', value: 1}
          - {labels: '{alertname="LakefeedRetainsMuchLog"}', value: 1}
          - {labels: '{alertname="LakefeedTableUnhealthy"}', value: 1}
          - {labels: '{alertname="LakefeedCatalogBehind"}', value: 1}
    alert_rule_test:
      - alertname: LakefeedRetainsMuchLog
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, job: lakefeed, instance: a}
            exp_annotations: {summary: The source keeps 20GiB of log for lakefeed.}

  - name: no process at all
    interval: 1m
    alert_rule_test:
      - alertname: LakefeedMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: Prometheus finds no lakefeed process.}
