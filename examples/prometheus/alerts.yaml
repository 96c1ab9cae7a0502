# Alerts on the collector's own telemetry, which it serves on port 8888. Add this file to rule_files.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadMemoryCreep
        # In hours. The growth is 0 unless the live heap rises steadily.
        expr: |
          (otelcol_selfprofiler_memory_limit - otelcol_selfprofiler_memory_usage)
            / (otelcol_selfprofiler_heap_growth > 0) < 7 * 24
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The collector {{ $labels.instance }} reaches its memory limit in about {{ $value | printf "%.0f" }} hours.
          description: Its log and its memory report name the components that grow.

      - alert: BulkheadUncleanExit
        # The outcome is reported for the whole of the next run, so the alert ends after an hour.
        # otelcol_process_uptime restarts at each reload, so it serves only for a collector that has no run age.
        expr: |
          otelcol_selfprofiler_previous_run{outcome!="clean"}
            and on (job, instance) (otelcol_selfprofiler_run_age or on (job, instance) otelcol_process_uptime) < 3600
        labels: {severity: warning}
        annotations:
          summary: The last run of the collector {{ $labels.instance }} ended as {{ $labels.outcome }}.
          description: The start of its log, and "bulkhead profiles report", give the evidence and the suspects.

      - alert: BulkheadNoRecentSnapshot
        # Raise this if selfprofiler's interval is over five minutes.
        expr: otelcol_selfprofiler_last_snapshot_age > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The collector {{ $labels.instance }} has written no snapshot for {{ $value | humanizeDuration }}.
          description: An OOM kill would leave no evidence. See whether the directory is full or unwritable.

      - alert: BulkheadRingSpill
        # A rollout spills for a few minutes.
        expr: otelcol_processor_ringclassifier_spilled > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A budget keeps {{ $value }} processes of the rule {{ $labels.rule }} out of their ring, on {{ $labels.instance }}.
          description: Narrow the rule, or raise the budget. "bulkhead rings list" shows the processes.

      - alert: BulkheadRuleMatchesJumped
        # Averaged over a job, since a changed config often comes with new instances.
        expr: |
          avg by (job, processor, rule) (otelcol_processor_ringclassifier_matches)
            > 5 + 3 * avg by (job, processor, rule) (avg_over_time(otelcol_processor_ringclassifier_matches[1d] offset 1h))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The rule {{ $labels.rule }} matches {{ $value | printf "%.0f" }} processes on each collector, over three times as many as before.
          description: If the rule was edited, look for a pattern that is too wide.

      - alert: BulkheadSuspectedLeak
        expr: otelcol_processor_ringclassifier_suspects > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The collector {{ $labels.instance }} suspects a memory leak in {{ $value }} of the processes that it watches.
          description: The collector's log names them, and each carries the gauge bulkhead.memory.growth_rate.

      - alert: BulkheadStateNotFlushed
        # The metric is absent for some seconds of a reload, which must not restart the wait.
        expr: last_over_time(otelcol_processor_ringclassifier_state_age[2m]) > 5 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.processor }} on {{ $labels.instance }} has not saved its rings for {{ $value | humanizeDuration }}.'
          description: A restart would lose what changed since. The log tells whether the file is locked, or the disk full or unwritable.

      - alert: BulkheadGatewayRefusing
        # Clients retry, so a storm that passes needs nobody. Their exporters give up after five minutes by default.
        expr: sum by (job, instance, reason) (rate(otelcol_admission_refused{reason!="too_large"}[2m])) > 0
        for: 4m
        labels: {severity: warning}
        annotations:
          summary: The gateway {{ $labels.instance }} keeps refusing requests, for the reason {{ $labels.reason }}.
          description: Its clients will soon drop data. For the reason memory, look for a full exporter queue. Otherwise add capacity, or slow the senders in otelcol_admission_sender_refused.

      - alert: BulkheadRequestTooLarge
        expr: sum by (job, instance) (increase(otelcol_admission_refused{reason="too_large"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The gateway {{ $labels.instance }} refuses requests that can never fit in its memory, and their data is lost.
          description: The gateway's log names the sender, as too_large_from. Make it send smaller batches, or raise the gateway's limit.
