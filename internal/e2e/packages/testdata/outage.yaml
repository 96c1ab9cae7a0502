# What the drills merge into examples/agent.yaml: a pipeline with no memory_limiter, whose backend is down.
receivers:
  otlp: {protocols: {http: {endpoint: "127.0.0.1:4318"}}}
  cappedprocess:
    group_by: [service.name, systemd.unit]
    scrape_process_delay: 0s
processors:
  ringclassifier:
    # Processes then leave the ring that all start in, so that one which started over would show.
    min_dwell: 30s
exporters:
  otlp_http/down:
    endpoint: http://127.0.0.1:9
    compression: none
  prometheus_remote_write:
    resource_constant_labels:
      included: [host.name, service.name, systemd.unit, process.pid, process.executable.name, bulkhead.rollup]
service:
  pipelines:
    logs: {receivers: [otlp], exporters: [otlp_http/down]}
