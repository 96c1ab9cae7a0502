# The selfprofiler beside an extension that leaks on purpose.
dist:
  module: github.com/bulkhead-otel/bulkhead/otelcol-leak
  name: otelcol-leak
  output_path: ./_build/otelcol-leak

extensions:
  - gomod: github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension v0.1.0
    path: ./extension/selfprofilerextension
  - gomod: github.com/bulkhead-otel/bulkhead/internal/e2e/collectors/leakextension v0.0.0
    path: ./internal/e2e/collectors/leakextension

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/nopexporter v0.165.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0

replaces:
  - github.com/bulkhead-otel/bulkhead/internal/profilestore => ../../internal/profilestore
