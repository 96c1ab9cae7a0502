# The selfprofiler beside stateful processors that the report has advice for, and the reference collector lacks.
dist:
  name: otelcol-stateful
  output_path: ./_build/otelcol-stateful

extensions:
  - gomod: github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension v0.1.0
    path: ./extension/selfprofilerextension

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

processors:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/deltatocumulativeprocessor v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/tailsamplingprocessor v0.165.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/nopexporter v0.165.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0

replaces:
  - github.com/bulkhead-otel/bulkhead/internal/profilestore => ../../internal/profilestore
