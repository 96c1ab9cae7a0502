# promtool test rules examples/prometheus/alerts_test.yaml
#
# The series are synthetic. In each test "bad" must fire, and the others must not.
rule_files: [alerts.yaml]

tests:
  - name: memory creep
    interval: 1m
    input_series:
      - {series: 'otelcol_selfprofiler_memory_limit{instance="bad"}', values: 1000x30}
      - {series: 'otelcol_selfprofiler_memory_usage{instance="bad"}', values: 520x30}
      - {series: 'otelcol_selfprofiler_heap_growth{instance="bad"}', values: 10x30}
      - {series: 'otelcol_selfprofiler_memory_limit{instance="slow"}', values: 1000x30}
      - {series: 'otelcol_selfprofiler_memory_usage{instance="slow"}', values: 520x30}
      - {series: 'otelcol_selfprofiler_heap_growth{instance="slow"}', values: 1x30}
      - {series: 'otelcol_selfprofiler_memory_limit{instance="full-but-level"}', values: 1000x30}
      - {series: 'otelcol_selfprofiler_memory_usage{instance="full-but-level"}', values: 1001x30}
      - {series: 'otelcol_selfprofiler_heap_growth{instance="full-but-level"}', values: 0x30}
    alert_rule_test:
      - {alertname: BulkheadMemoryCreep, eval_time: 10m}
      - alertname: BulkheadMemoryCreep
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The collector bad reaches its memory limit in about 48 hours.
              description: Its log and its memory report name the components that grow.

  - name: unclean exit
    interval: 1m
    input_series:
      - {series: 'otelcol_selfprofiler_previous_run{instance="bad", outcome="likely_oom"}', values: 1x70}
      - {series: 'otelcol_selfprofiler_run_age{instance="bad"}', values: 0+60x70}
      - {series: 'otelcol_selfprofiler_previous_run{instance="good", outcome="clean"}', values: 1x70}
      - {series: 'otelcol_selfprofiler_run_age{instance="good"}', values: 0+60x70}
    alert_rule_test:
      - alertname: BulkheadUncleanExit
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: bad, outcome: likely_oom, severity: warning}
            exp_annotations:
              summary: The last run of the collector bad ended as likely_oom.
              description: The start of its log, and "bulkhead profiles report", give the evidence and the suspects.
      - {alertname: BulkheadUncleanExit, eval_time: 65m}

  - name: a reload, over an hour after a kill
    interval: 1m
    input_series:
      - {series: 'otelcol_selfprofiler_previous_run{instance="reloaded", outcome="killed"}', values: 1x90}
      - {series: 'otelcol_selfprofiler_run_age{instance="reloaded"}', values: 0+60x90}
      - {series: 'otelcol_process_uptime{instance="reloaded"}', values: 0+60x69 0+60x20}
    alert_rule_test:
      - {alertname: BulkheadUncleanExit, eval_time: 75m}

  - name: a collector without the run's age
    interval: 1m
    input_series:
      - {series: 'otelcol_selfprofiler_previous_run{instance="older", outcome="killed"}', values: 1x5}
      - {series: 'otelcol_process_uptime{instance="older"}', values: 0+60x5}
    alert_rule_test:
      - alertname: BulkheadUncleanExit
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: older, outcome: killed, severity: warning}
            exp_annotations:
              summary: The last run of the collector older ended as killed.
              description: The start of its log, and "bulkhead profiles report", give the evidence and the suspects.

  - name: no recent snapshot
    interval: 1m
    input_series:
      - {series: 'otelcol_selfprofiler_last_snapshot_age{instance="bad"}', values: 0+60x30}
      - {series: 'otelcol_selfprofiler_last_snapshot_age{instance="good"}', values: 59x30}
    alert_rule_test:
      - {alertname: BulkheadNoRecentSnapshot, eval_time: 15m}
      - alertname: BulkheadNoRecentSnapshot
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The collector bad has written no snapshot for 25m 0s.
              description: An OOM kill would leave no evidence. See whether the directory is full or unwritable.

  - name: ring spill
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_ringclassifier_spilled{instance="bad", rule="api"}', values: 12x40}
      - {series: 'otelcol_processor_ringclassifier_spilled{instance="rollout", rule="_new"}', values: 0x20 900x10 0x10}
    alert_rule_test:
      - {alertname: BulkheadRingSpill, eval_time: 25m}
      - alertname: BulkheadRingSpill
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, rule: api, severity: warning}
            exp_annotations:
              summary: A budget keeps 12 processes of the rule api out of their ring, on bad.
              description: Narrow the rule, or raise the budget. "bulkhead rings list" shows the processes.

  - name: a jump in matches, across a rollout
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_ringclassifier_matches{instance="old", rule="bad"}', values: 4x120 stale}
      - {series: 'otelcol_processor_ringclassifier_matches{instance="new", rule="bad"}', values: _x121 40x30}
      - {series: 'otelcol_processor_ringclassifier_matches{instance="old", rule="small"}', values: 1x120 stale}
      - {series: 'otelcol_processor_ringclassifier_matches{instance="new", rule="small"}', values: _x121 5x30}
      - {series: 'otelcol_processor_ringclassifier_matches{instance="old", rule="steady"}', values: 40x150}
    alert_rule_test:
      - {alertname: BulkheadRuleMatchesJumped, eval_time: 2h}
      - alertname: BulkheadRuleMatchesJumped
        eval_time: 2h20m
        exp_alerts:
          - exp_labels: {rule: bad, severity: warning}
            exp_annotations:
              summary: The rule bad matches 40 processes on each collector, over three times as many as before.
              description: If the rule was edited, look for a pattern that is too wide.

  - name: suspected leak
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_ringclassifier_suspects{instance="bad"}', values: 0x9 2x30}
      - {series: 'otelcol_processor_ringclassifier_suspects{instance="good"}', values: 0x40}
    alert_rule_test:
      - {alertname: BulkheadSuspectedLeak, eval_time: 20m}
      - alertname: BulkheadSuspectedLeak
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: The collector bad suspects a memory leak in 2 of the processes that it watches.
              description: The collector's log names them, and each carries the gauge bulkhead.memory.growth_rate.

  - name: state not flushed
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_ringclassifier_state_age{instance="bad", processor="ringclassifier"}', values: 0+60x11 stale 780+60x7}
      - {series: 'otelcol_processor_ringclassifier_state_age{instance="good", processor="ringclassifier"}', values: 4x20}
    alert_rule_test:
      - {alertname: BulkheadStateNotFlushed, eval_time: 8m}
      - alertname: BulkheadStateNotFlushed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, processor: ringclassifier, severity: warning}
            exp_annotations:
              summary: ringclassifier on bad has not saved its rings for 15m 0s.
              description: A restart would lose what changed since. The log tells whether the file is locked, or the disk full or unwritable.

  - name: gateway refusing
    interval: 30s
    input_series:
      - {series: 'otelcol_admission_refused{instance="bad", reason="memory"}', values: 0+50x20}
      - {series: 'otelcol_admission_refused{instance="brief storm", reason="line_full"}', values: 0 500 900x18}
    alert_rule_test:
      - {alertname: BulkheadGatewayRefusing, eval_time: 3m}
      - alertname: BulkheadGatewayRefusing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, reason: memory, severity: warning}
            exp_annotations:
              summary: The gateway bad keeps refusing requests, for the reason memory.
              description: Its clients will soon drop data. For the reason memory, look for a full exporter queue. Otherwise add capacity, or slow the senders in otelcol_admission_sender_refused.

  - name: request too large
    interval: 1m
    input_series:
      - {series: 'otelcol_admission_refused{instance="bad", reason="too_large"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: BulkheadRequestTooLarge, eval_time: 3m}
      - alertname: BulkheadRequestTooLarge
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The gateway bad refuses requests that can never fit in its memory, and their data is lost.
              description: The gateway's log names the sender, as too_large_from. Make it send smaller batches, or raise the gateway's limit.
      - {alertname: BulkheadRequestTooLarge, eval_time: 20m}
