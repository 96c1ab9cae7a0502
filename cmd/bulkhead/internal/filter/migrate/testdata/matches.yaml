processors:
  filter/all:
    metrics:
      include:
        match_type: strict
        metric_names: [a, "b$${c}"]
        resource_attributes:
          - {key: port, value: 80}
          - {key: host.name}
    logs:
      include:
        severity_number: {min: warn, match_undefined: true}
      exclude:
        match_type: regexp
        bodies: [^GET /health, 'it''s "fine"']
        record_attributes: [{key: team, value: ^qa}]
    spans:
      exclude:
        match_type: regexp
        services: [.*service.*]
        span_kinds: [CLIENT]
        libraries: [{name: redis, version: ^1\.}]
service:
  pipelines:
    metrics: {processors: [filter/all]}
    logs: {processors: [filter/all]}
    traces: {processors: [filter/all]}
