# A gateway for traces, logs and metrics that outlasts a storm of clients and a dead backend. It is sized for a 1 GiB limit:
#
#   GOMEMLIMIT=680MiB BACKEND_URL=https://backend.example:4318 otelcol-bulkhead --config examples/gateway.yaml
#
# docs/overload.md tells how to size it for another limit.
extensions:
  admission:
    memory:
      # 0 takes the limit of the container. Outside one, give the limit here.
      assumed_limit_mib: ${env:MEMORY_LIMIT_MIB:-0}
    sender:
      # Behind a proxy all clients have one address. Those without the header are told apart by address.
      header: x-tenant
  selfprofiler:
    directory: ${env:STATE_DIRECTORY:-.state}/gateway-profiles

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-localhost}:4317
        middlewares: [{id: admission}]
      http:
        endpoint: ${env:LISTEN_HOST:-localhost}:4318
        middlewares: [{id: admission}]

exporters:
  otlp_http:
    endpoint: ${env:BACKEND_URL:-http://localhost:14318}
    sending_queue:
      # Each signal gets a queue of this many encoded bytes. Decoded, telemetry takes about four times as much,
      # so the three hold about 290 MiB when full. A full queue makes the clients retry.
      sizer: bytes
      queue_size: 25165824
      # This takes the place of the batch processor, which would acknowledge data that a full queue then drops.
      batch:
        sizer: bytes
        min_size: 1048576
        max_size: 3145728
        flush_timeout: 200ms
    retry_on_failure:
      # The queue bounds the memory, so nothing that was acknowledged needs to be given up.
      max_elapsed_time: 0s

service:
  extensions: [admission, selfprofiler]
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_http]}
    logs: {receivers: [otlp], exporters: [otlp_http]}
    metrics: {receivers: [otlp], exporters: [otlp_http]}
