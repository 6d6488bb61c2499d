# Each alert has an instance that must raise it, "bad", beside one that comes close, "fine".
rule_files: [../../../daemon/monitor/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="allot", instance="bad"}', values: 0x70}
      - {series: 'up{job="allot", instance="fine"}', values: 1x64 0 1x5}
      - {series: 'up{job="other", instance="fine"}', values: 0x70}
      - {series: 'allot_ready{instance="bad"}', values: 0x70}
      - {series: 'allot_ready{instance="fine"}', values: 1x64 0 1x5}
      - {series: 'allot_start_time_seconds{instance="bad"}', values: 0+60x70}
      - {series: 'allot_start_time_seconds{instance="fine"}', values: 1x60 2x10}
      - {series: 'allot_ledger_lag_seconds{instance="bad"}', values: 2x70}
      - {series: 'allot_ledger_lag_seconds{instance="fine"}', values: 0.05x64 9 0x5}
      - {series: 'allot_disk_full_in_seconds{instance="bad"}', values: 9000-60x70}
      - {series: 'allot_disk_full_in_seconds{instance="fine"}', values: 900000x60 600x10}
      - {series: 'allot_fleet_compaction_failing{instance="bad"}', values: 1x70}
      - {series: 'allot_fleet_compaction_failing{instance="fine"}', values: 0x60 1x10}
      - {series: 'allot_webhook_pending_deliveries{instance="bad"}', values: 1x70}
      - {series: 'allot_webhook_pending_deliveries{instance="fine"}', values: 9x40 0 9x30}
      - {series: 'allot_reclaim_lag_seconds{instance="bad"}', values: 2x70}
      - {series: 'allot_reclaim_lag_seconds{instance="fine"}', values: 0.05x70}
      - {series: 'allot_repairs_total{instance="bad"}', values: 0+2x70}
      - {series: 'allot_repairs_total{instance="fine"}', values: 0+1x70}
      - {series: 'allot_rebuilds_total{instance="bad"}', values: 0+1x70}
      - {series: 'allot_rebuilds_total{instance="fine"}', values: 0x60 1x10}
      - {series: 'allot_holds{instance="bad"}', values: 95x70}
      - {series: 'allot_max_holds{instance="bad"}', values: 100x70}
      - {series: 'allot_keys{instance="bad"}', values: 95x70}
      - {series: 'allot_max_keys{instance="bad"}', values: 100x70}
      - {series: 'allot_quotas{instance="fine"}', values: 75x70}
      - {series: 'allot_max_quotas{instance="fine"}', values: 100x70}
      - {series: 'allot_reconcile_alerts{instance="bad"}', values: 1x70}
      - {series: 'allot_reconcile_alerts{instance="fine"}', values: 1x60 0x10}
      - {series: 'allot_quota_committed{instance="bad", quota="disk", kind="capacity"}', values: 95x70}
      - {series: 'allot_quota_limit{instance="bad", quota="disk", kind="capacity"}', values: 100x70}
      - {series: 'allot_quota_committed{instance="fine", quota="calls", kind="rate"}', values: 100x70}
      - {series: 'allot_quota_limit{instance="fine", quota="calls", kind="rate"}', values: 100x70}
      - {series: 'allot_quota_committed{instance="fine", quota="shut", kind="capacity"}', values: 1x70}
      - {series: 'allot_quota_limit{instance="fine", quota="shut", kind="capacity"}', values: 0x70}
      - {series: 'allot_quota_refusals_total{instance="bad"}', values: 0+1x70}
      - {series: 'allot_quota_grants_total{instance="bad"}', values: 0x70}
      - {series: 'allot_quota_refusals_total{instance="fine"}', values: 0+5x70}
      - {series: 'allot_quota_grants_total{instance="fine"}', values: 0+100x70}
      - {series: 'allot_metering_failed{instance="bad"}', values: 1x70}
      - {series: 'allot_metering_failed{instance="fine"}', values: 0x70}
      - {series: 'allot_metering_reserves_suspended{instance="bad"}', values: 1x70}
      - {series: 'allot_metering_reserves_suspended{instance="fine"}', values: 0x64 1 0x5}
      - {series: 'allot_metering_projection_mismatches_total{instance="bad"}', values: 0x30 1x40}
      - {series: 'allot_metering_projection_mismatches_total{instance="fine"}', values: 1x70}
      - {series: 'allot_metering_open_dead_letters{instance="bad"}', values: 0x70}
      - {series: 'allot_metering_open_conflicts{instance="bad"}', values: 1x70}
      - {series: 'allot_metering_open_dead_letters{instance="fine"}', values: 0x30 1x40}
      - {series: 'allot_metering_open_conflicts{instance="fine"}', values: 0x70}
      - {series: 'allot_fleet_connected{instance="bad"}', values: 0x70}
      - {series: 'allot_fleet_connected{instance="fine"}', values: 1x70}
      - {series: 'allot_fleet_disagreements{instance="bad"}', values: 1x70}
      - {series: 'allot_fleet_disagreements{instance="fine"}', values: 0x60 1x10}
      - {series: 'allot_fleet_debt{instance="bad"}', values: 1x70}
      - {series: 'allot_fleet_debt{instance="fine"}', values: 0x60 1x10}
      - {series: 'allot_fleet_facts_unsent{instance="bad"}', values: 5x70}
      - {series: 'allot_fleet_facts_unsent{instance="fine"}', values: 100-1x70}
      - {series: 'allot_fleet_clock_skew_seconds{instance="bad"}', values: -2x70}
      - {series: 'allot_fleet_clock_skew_seconds{instance="fine"}', values: 0.5x70}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing", instance="fine"}', eval_time: 65m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing", instance="bad"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="AllotDown"}', value: 1}
          - {labels: '{alertname="AllotNotGranting"}', value: 1}
          - {labels: '{alertname="AllotRestarting"}', value: 1}
          - {labels: '{alertname="AllotLedgerLagging"}', value: 1}
          - {labels: '{alertname="AllotDiskFillingUp"}', value: 1}
          - {labels: '{alertname="AllotDiskNearlyFull"}', value: 1}
          - {labels: '{alertname="AllotFleetCompactionFailing"}', value: 1}
          - {labels: '{alertname="AllotReclaimLagging"}', value: 1}
          - {labels: '{alertname="AllotRepairingOften"}', value: 1}
          - {labels: '{alertname="AllotSegmentRebuiltOften"}', value: 1}
          - {labels: '{alertname="AllotTableNearlyFull"}', value: 2}
          - {labels: '{alertname="AllotReconciliationAlert"}', value: 1}
          - {labels: '{alertname="AllotQuotaNearlyFull"}', value: 1}
          - {labels: '{alertname="AllotQuotaRefusing"}', value: 1}
          - {labels: '{alertname="AllotMeteringFailed"}', value: 1}
          - {labels: '{alertname="AllotMeteredQuotasSuspended"}', value: 1}
          - {labels: '{alertname="AllotProjectionMismatch"}', value: 1}
          - {labels: '{alertname="AllotEventsAwaitReview"}', value: 1}
          - {labels: '{alertname="AllotFleetCutOff"}', value: 1}
          - {labels: '{alertname="AllotFleetDisagrees"}', value: 1}
          - {labels: '{alertname="AllotFleetInDebt"}', value: 1}
          - {labels: '{alertname="AllotFleetFactsUnsent"}', value: 1}
          - {labels: '{alertname="AllotClockSkewed"}', value: 1}
          - {labels: '{alertname="AllotWebhooksUndelivered"}', value: 1}
    alert_rule_test:
      - alertname: AllotQuotaNearlyFull
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, quota: disk, kind: capacity}
            exp_annotations: {summary: disk has spent 95% of its limit.}
