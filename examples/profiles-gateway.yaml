# A gateway that takes profiles from edge collectors (profiles-edge.yaml) and splits them
# between two backends by service. Start it with --feature-gates=service.profilesSupport
extensions:
  # After an outage, every edge sends its backlog at once.
  admission: {}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: localhost:14317
        middlewares: [{id: admission}]
      http:
        endpoint: localhost:14318
        middlewares: [{id: admission}]

connectors:
  routingfilter:
    profiles:
      default_pipelines: [profiles/shared]
      rules:
        - name: test-collectors
          action: drop
          conditions:
            - IsMatch(resource.attributes["service.name"], "^test-")
        - name: payments
          pipelines: [profiles/payments]
          conditions:
            - IsMatch(resource.attributes["service.name"], "^payments-")

# The batch processor does not take profiles. With no queue and no retries here, an edge
# hears of a backend's failure, and keeps the snapshot on its disk until that is over.
exporters:
  otlp_http/payments:
    endpoint: http://localhost:14041
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}
  otlp_http/shared:
    endpoint: http://localhost:14042
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}

service:
  extensions: [admission]
  telemetry:
    metrics:
      # Not 8888, so that an edge can run on the same host.
      readers:
        - pull:
            exporter:
              prometheus: {host: localhost, port: 18888}
  pipelines:
    profiles:
      receivers: [otlp]
      exporters: [routingfilter]
    profiles/payments:
      receivers: [routingfilter]
      exporters: [otlp_http/payments]
    profiles/shared:
      receivers: [routingfilter]
      exporters: [otlp_http/shared]
