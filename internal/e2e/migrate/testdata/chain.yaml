# A chain as a person writes one.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:ENDPOINT}

processors:
  # Größe: nobody reads these.
  filter/api:
    error_mode: ${env:MODE}
    metric_conditions:
      - IsMatch(metric.name, "api.*")  # meant for api.calls

  filter/env:
    metrics:
      datapoint:
        - &by-env 'attributes["env"] == "${env:WORD}"'

  filter/names:
    metrics:
      exclude:
        match_type: strict
        metric_names: [test, "$$$$"]

exporters:
  otlp_http:
    endpoint: ${env:SINK}
    sending_queue: {enabled: false}

service:
  pipelines:
    metrics:
      receivers: [otlp]
      processors: [filter/api, filter/env, filter/names]
      exporters: [otlp_http]
