# A gateway. This header stays.
receivers:
  otlp: {protocols: {grpc: {endpoint: "${env:LISTEN}"}}}

processors:
  batch:

  # Idle time is implied by the rest.
  filter/idle:
    error_mode: ignore
    metrics:
      datapoint:
        # Only for CPU.
        - metric.name == "system.cpu.time" and attributes["state"] == "idle"  # the bulk
        - >-
          metric.name == "process.cpu.time"
          and attributes["state"] == "wait"
        # - attributes["state"] == "steal"

  filter/staging:  # until the split
    error_mode: propagate
    metric_conditions:
      - 'IsMatch(metric.name, "^debug\\.#")'
      - resource.attributes["env"] == "${env:SKIPPED_ENV}"

  filter/runtime:
    metrics:
      exclude:
        match_type: regexp
        metric_names:
          - ^go_  # the Go client's
          - ^jvm\.

  # Not a filter.
  memory_limiter: {check_interval: 1s, limit_mib: 512}

exporters:
  nop:

service:
  pipelines:
    metrics:
      receivers: [otlp]
      processors:
        - memory_limiter
        - filter/idle     # first, as it drops the most
        - filter/staging
        - filter/runtime
        - batch           # last
      exporters: [nop]
