# Helm values with five configs.
agent:
  config:
    processors: &shared
      # Ticks say nothing.
      filter/ticks:
        log_conditions: ['log.body == "tick"']
      filter/probes:
        trace_conditions: &probes
          - span.name == "GET /healthz"
    service:
      pipelines:
        logs: {processors: [filter/ticks]}
windowsAgent:
  config:
    processors: *shared
    service:
      pipelines:
        traces: {processors: [filter/probes]}
gateway:
  config:
    processors:
      filter/ticks:
        log_conditions: ['log.body == "tock"']
      filter/probes:
        trace_conditions: *probes
      filter/merged:
        metric_conditions: ['metric.name == "up"']
    service:
      pipelines:
        logs: {processors: [filter/ticks]}
        metrics: {processors: [filter/merged]}
        traces: {processors: [filter/probes]}
cluster:
  config:
    service:
      pipelines:
        metrics: {processors: [filter/merged]}
defaults:
  config:
    processors:
      filter/alone: {log_conditions: ['log.body == "x"']}
