module-sets:
  bulkhead:
    version: v0.1.0
    modules:
      - github.com/bulkhead-otel/bulkhead/cmd/bulkhead
      - github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector
      - github.com/bulkhead-otel/bulkhead/extension/admissionextension
      - github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension
      - github.com/bulkhead-otel/bulkhead/internal/profilestore
      - github.com/bulkhead-otel/bulkhead/internal/ringstore
      - github.com/bulkhead-otel/bulkhead/internal/rules
      - github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor
      - github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor
      - github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver
      - github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver

excluded-modules:
  - github.com/bulkhead-otel/bulkhead/internal/e2e
  - github.com/bulkhead-otel/bulkhead/internal/e2e/collectors/leakextension
  - github.com/bulkhead-otel/bulkhead/internal/tools
  # What OCB writes into _build.
  - go.opentelemetry.io/collector/cmd/builder
  - github.com/bulkhead-otel/bulkhead/otelcol-leak
