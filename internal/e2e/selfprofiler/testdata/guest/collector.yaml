extensions:
  selfprofiler:
    directory: ${env:DIRECTORY}
    interval: ${env:INTERVAL:-1m}
  leak:
    rate_mib: ${env:RATE:-0}
    delay: 2s
receivers:
  otlp: {protocols: {http: {endpoint: "127.0.0.1:4318"}}}
exporters:
  nop:
service:
  extensions: [selfprofiler, leak]
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {receivers: [otlp], exporters: [nop]}
