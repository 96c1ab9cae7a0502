dist:
  name: otelcol-bulkhead
  description: The reference collector of the Bulkhead pack
  version: 0.1.0
  output_path: ./_build/otelcol-bulkhead

extensions:
  - gomod: github.com/bulkhead-otel/bulkhead/extension/admissionextension v0.1.0
    path: ./extension/admissionextension
  - gomod: github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension v0.1.0
    path: ./extension/selfprofilerextension
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/healthcheckextension v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/pprofextension v0.165.0
  - gomod: go.opentelemetry.io/collector/extension/zpagesextension v0.165.0

receivers:
  - gomod: github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver v0.1.0
    path: ./receiver/selfprofilerreceiver
  - gomod: github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver v0.1.0
    path: ./receiver/cappedprocessreceiver
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

processors:
  - gomod: github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor v0.1.0
    path: ./processor/ringclassifierprocessor
  - gomod: github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor v0.1.0
    path: ./processor/routingfilterprocessor
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/filterprocessor v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/resourceprocessor v0.165.0
  - gomod: go.opentelemetry.io/collector/processor/batchprocessor v0.165.0
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.165.0

connectors:
  - gomod: github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector v0.1.0
    path: ./connector/routingfilterconnector
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/connector/spanmetricsconnector v0.165.0

exporters:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusremotewriteexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/debugexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/nopexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.165.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.71.0

# A consumer ignores the replace lines of our modules. These paths are relative to output_path.
replaces:
  - github.com/bulkhead-otel/bulkhead/internal/profilestore => ../../internal/profilestore
  - github.com/bulkhead-otel/bulkhead/internal/ringstore => ../../internal/ringstore
  - github.com/bulkhead-otel/bulkhead/internal/rules => ../../internal/rules
