processors:
  # What the dashboards read.
  filter/allowed:
    metrics:
      include:
        match_type: strict
        metric_names:
          # Hosts
          - system.cpu.time
          - system.memory.usage  # and its limit?
          # Services
          - http.server.request.duration
  filter/idle:
    metric_conditions: ['datapoint.attributes["state"] == "idle"']
  filter/strict:
    error_mode: propagate
    metric_conditions: ['Len(datapoint.attributes["user"]) > 64']
service:
  pipelines:
    metrics: {processors: [filter/allowed, filter/idle]}
    metrics/strict: {processors: [filter/allowed, filter/strict]}
