# An edge collector that sends its own profiles to the gateway of profiles-gateway.yaml.
# Add these lines to the pipelines that you have, and start the collector with
# --feature-gates=service.profilesSupport
extensions:
  selfprofiler:
    directory: .state/edge-profiles

receivers:
  selfprofiler:
    directory: .state/edge-profiles

exporters:
  otlp_grpc:
    endpoint: localhost:14317
    tls:
      insecure: true
    # The directory is the queue. One in memory would accept a snapshot, and lose it in the next kill.
    sending_queue:
      enabled: false
    # The receiver retries, for as long as the snapshot is on disk, also after a 401, 429 or 500.
    retry_on_failure:
      enabled: false

service:
  extensions: [selfprofiler]
  telemetry:
    # Each run records this name, and the gateway routes by it.
    resource:
      attributes:
        - {name: service.name, value: "${env:BULKHEAD_SERVICE:-payments-edge}"}
  pipelines:
    profiles:
      receivers: [selfprofiler]
      exporters: [otlp_grpc]
