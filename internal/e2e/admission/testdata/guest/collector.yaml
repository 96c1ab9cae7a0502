extensions:
  admission:
receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:4318", middlewares: "${env:MIDDLEWARES}"}
exporters:
  nop:
service:
  extensions: [admission]
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {receivers: [otlp], exporters: [nop]}
