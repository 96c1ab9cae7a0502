---
# Source: chart/templates/empty.yaml
---
# Source: chart/templates/agent.yaml
kind: ConfigMap
metadata: {name: agent}
data:
  relay: | # read by the DaemonSet

    ---
    processors:
      # Ticks say nothing.
      filter/ticks:
        log_conditions:
          - 'log.body == "tick #1"' # the first
    service:
      pipelines:
        logs:
          processors: [filter/ticks]
  windows: |-
      service:
        pipelines: {logs: {processors: [filter/größe, batch]}}
      processors:
        filter/größe: {log_conditions: ['log.body == "tock"']}
---
kind: OpenTelemetryCollector
metadata: {name: gateway}
spec:
  config:
    processors:
      filter/probes:
        error_mode: propagate
        traces:
          span: [name == "GET /healthz"]
        logs:
          exclude: {match_type: strict, bodies: []}
    service:
      pipelines:
        traces:
          processors:
            - filter/probes
        logs:
          processors:
            - filter/probes
