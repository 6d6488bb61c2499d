# Prometheus alert rules for Allot. Name this file under `rule_files`. AllotDown expects the job "allot".
groups:
  - name: allot-daemon
    rules:
      - alert: AllotDown
        expr: up{job="allot"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: allotd does not answer, and its clients refuse without it. See `journalctl -u allot`.
      - alert: AllotNotGranting
        expr: allot_ready == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The engine has paused, its disk is full or slow, or a table is full. See `allot status`.
      - alert: AllotRestarting
        expr: changes(allot_start_time_seconds[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: allotd keeps restarting. See `journalctl -u allot`.
      - alert: AllotLedgerLagging
        expr: allot_ledger_lag_seconds > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The disk is slow, and a power loss would cost more than a second of operations.
      - alert: AllotDiskFillingUp
        expr: allot_disk_full_in_seconds < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The ledger's disk will be full in {{ $value | humanizeDuration }}. Add room, or set keep_for or keep_size in [ledger].
      - alert: AllotDiskNearlyFull
        expr: allot_disk_full_in_seconds < 6 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The ledger's disk will be full in {{ $value | humanizeDuration }}, and then every reserve is refused.
      - alert: AllotClockStepped
        expr: abs(allot_clock_step_seconds) > 0
        labels: {severity: warning}
        annotations:
          summary: The system's clock has stepped by {{ $value | humanizeDuration }}. Set it right, or windows and bills will follow it after 5 minutes.
      - alert: AllotOutOfThreads
        expr: increase(allot_thread_shortages_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Clients have more threads than max_threads in [segment] allows, and the rest are refused.
      - alert: AllotReclaimLagging
        expr: allot_reclaim_lag_seconds > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Expired holds come back late. The daemon may be short of CPU.
      - alert: AllotRepairingOften
        expr: increase(allot_repairs_total[15m]) > 20
        labels: {severity: warning}
        annotations:
          summary: Clients keep dying in mid-operation, or write where they should not.
      - alert: AllotSegmentRebuiltOften
        expr: increase(allot_rebuilds_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Something keeps removing or damaging the segment. The log says which.
      - alert: AllotTableNearlyFull
        expr: |
          label_replace(allot_quotas / allot_max_quotas > 0.8, "table", "quotas", "", "")
          or label_replace(allot_holds / allot_max_holds > 0.8, "table", "holds", "", "")
          or label_replace(allot_keys / allot_max_keys > 0.8, "table", "keys", "", "")
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The table of {{ $labels.table }} is nearly full. Raise max_memory in [segment], or the cap that the log names.
      - alert: AllotReconciliationAlert
        expr: allot_reconcile_alerts > 0
        labels: {severity: warning}
        annotations:
          summary: A scheduled scan failed, or differs from the ledger. See `allot status`.

  - name: allot-quotas
    rules:
      # Rates and concurrency limits are full in ordinary use.
      - alert: AllotQuotaNearlyFull
        # The second form sees what other domains and hosts have spent of a shared quota.
        expr: >-
          allot_quota_committed{kind="capacity"} / (allot_quota_limit > 0) > 0.9
          or 1 - (allot_quota_available{kind="capacity"} + allot_quota_reserved) / (allot_quota_limit > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.quota }} has spent {{ $value | humanizePercentage }} of its limit."
      - alert: AllotQuotaRefusing
        expr: rate(allot_quota_refusals_total[5m]) > 0.1 * rate(allot_quota_grants_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.quota }} refuses more than one reserve for each ten that it grants."

  - name: allot-metering
    rules:
      - alert: AllotMeteringFailed
        expr: allot_metering_failed == 1
        labels: {severity: critical}
        annotations:
          summary: Usage events cannot be stored or projected. See `allot status`.
      - alert: AllotMeteredQuotasSuspended
        expr: allot_metering_reserves_suspended == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Metered quotas refuse, because usage is counted too late.
      - alert: AllotProjectionMismatch
        expr: increase(allot_metering_projection_mismatches_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: An invoice could not be closed. Run `allot billing rebuild`.
      - alert: AllotEventsAwaitReview
        expr: allot_metering_open_dead_letters + allot_metering_open_conflicts > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Some usage events were set aside, and are not billed.

  - name: allot-fleet
    rules:
      - alert: AllotFleetCutOff
        expr: allot_fleet_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: This host cannot reach its fleet, and will run out of allowances.
      - alert: AllotFleetCompactionFailing
        expr: allot_fleet_compaction_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: etcd's history is not compacted, and a full etcd cuts every host off. Start etcd with --auto-compaction-retention, and see `allot fleet status`.
      - alert: AllotFleetDisagrees
        expr: allot_fleet_disagreements > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Hosts have different configs for the same quota.
      - alert: AllotFleetInDebt
        expr: allot_fleet_debt > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: This host has spent more than the fleet lent it.
      - alert: AllotFleetFactsUnsent
        expr: allot_fleet_facts_unsent > 0 and delta(allot_fleet_facts_unsent[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Usage facts are not reaching the fleet.
      - alert: AllotWebhooksUndelivered
        expr: min_over_time(allot_webhook_pending_deliveries[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A receiver has not taken its webhooks for half an hour. See `allot webhook list --state pending`.
      - alert: AllotClockSkewed
        expr: abs(allot_fleet_clock_skew_seconds) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: This host's clock is more than a second from the fleet's. Check NTP.
