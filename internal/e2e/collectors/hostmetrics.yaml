# The peer of cappedprocess. hostmetricsreceiver does not resolve beside
# Collector v0.165.0. Its process scraper differs between the two releases only
# under the DontEmitV0SystemConventions gate.
# builder: v0.160.0
dist:
  name: otelcol-hostmetrics
  description: The stock host_metrics receiver, for comparisons
  output_path: ./_build/otelcol-hostmetrics

receivers:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/receiver/hostmetricsreceiver v0.160.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.160.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.66.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.66.0
