# The pack on the next Collector release, where load_balancing resolves.
# builder: v0.166.0
dist:
  name: otelcol-next
  output_path: ./_build/otelcol-next

extensions:
  - gomod: github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension v0.1.0
    path: ./extension/selfprofilerextension

receivers:
  - gomod: github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver v0.1.0
    path: ./receiver/cappedprocessreceiver
  - gomod: github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver v0.1.0
    path: ./receiver/selfprofilerreceiver
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.166.0

processors:
  - gomod: github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor v0.1.0
    path: ./processor/ringclassifierprocessor
  - gomod: github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor v0.1.0
    path: ./processor/routingfilterprocessor

connectors:
  - gomod: github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector v0.1.0
    path: ./connector/routingfilterconnector

exporters:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/loadbalancingexporter v0.166.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.166.0

replaces:
  - github.com/bulkhead-otel/bulkhead/internal/profilestore => ../../internal/profilestore
  - github.com/bulkhead-otel/bulkhead/internal/ringstore => ../../internal/ringstore
  - github.com/bulkhead-otel/bulkhead/internal/rules => ../../internal/rules
