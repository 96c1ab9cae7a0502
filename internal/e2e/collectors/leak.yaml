# The selfprofiler beside an extension that leaks on purpose.
dist:
  module: github.com/bulkhead-otel/bulkhead/otelcol-leak
  name: otelcol-leak
  output_path: ./_build/otelcol-leak

extensions:
  - gomod: github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension v0.1.0
    path: ./extension/selfprofilerextension
  - gomod: github.com/bulkhead-otel/bulkhead/internal/e2e v0.1.0
    import: github.com/bulkhead-otel/bulkhead/internal/e2e/collectors/leakextension
    name: leakextension
    path: ./internal/e2e

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/nopexporter v0.165.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0

# The module that holds the leak extension may require any module of the pack.
replaces:
  - github.com/bulkhead-otel/bulkhead/internal/profilestore => ../../internal/profilestore
  - github.com/bulkhead-otel/bulkhead/internal/ringstore => ../../internal/ringstore
  - github.com/bulkhead-otel/bulkhead/internal/rules => ../../internal/rules
  - github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector => ../../connector/routingfilterconnector
  - github.com/bulkhead-otel/bulkhead/extension/admissionextension => ../../extension/admissionextension
  - github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor => ../../processor/ringclassifierprocessor
  - github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor => ../../processor/routingfilterprocessor
  - github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver => ../../receiver/cappedprocessreceiver
  - github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver => ../../receiver/selfprofilerreceiver
