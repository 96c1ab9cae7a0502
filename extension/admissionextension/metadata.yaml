display_name: Admission Extension
type: admission
description: Bounds the memory of requests in flight, so that a gateway survives a storm of clients.
github_project: bulkhead-otel/bulkhead

status:
  disable_codecov_badge: true
  class: extension
  stability:
    alpha: [extension]

attributes:
  extension:
    description: The id of this extension.
    type: string
  reason:
    description: Why the request was refused.
    type: string
    enum: [busy, line_full, memory, slow_upload, too_large, client_gone, shutdown]
  sender:
    description: The value of the sender header, or the peer's IP address.
    type: string
  stage:
    description: Whether the request's body is arriving, or is being decoded and passed on.
    type: string
    enum: [upload, processing]

telemetry:
  metrics:
    admission_admitted:
      enabled: true
      stability: alpha
      description: Requests, and messages of streams, that were passed to a receiver.
      unit: "{request}"
      attributes: [extension]
      sum:
        value_type: int
        monotonic: true
        async: true
    admission_budget:
      enabled: true
      stability: alpha
      description: The memory that requests may take now. It is the ceiling, less what the rest of the collector holds.
      unit: By
      attributes: [extension]
      gauge:
        value_type: int
        async: true
    admission_ceiling:
      enabled: true
      stability: alpha
      description: The most live memory that the collector can have without risk of a kill.
      unit: By
      attributes: [extension]
      gauge:
        value_type: int
        async: true
    admission_closed:
      enabled: true
      stability: alpha
      description: 1 while all requests are refused for lack of memory, and otherwise 0.
      unit: "{state}"
      attributes: [extension]
      gauge:
        value_type: int
        async: true
    admission_forced_gcs:
      enabled: true
      stability: alpha
      description: Garbage collections forced to learn whether memory is really short.
      unit: "{collection}"
      attributes: [extension]
      sum:
        value_type: int
        monotonic: true
        async: true
    admission_in_flight:
      enabled: true
      stability: alpha
      description: The memory that is set aside for requests in flight.
      unit: By
      attributes: [extension, stage]
      gauge:
        value_type: int
        async: true
    admission_refused:
      enabled: true
      stability: alpha
      description: Requests that were refused. In a dry run, those that would have been refused at once.
      unit: "{request}"
      attributes: [extension, reason]
      sum:
        value_type: int
        monotonic: true
        async: true
    admission_sender_refused:
      enabled: true
      stability: alpha
      description: Recent refusals of the ten senders that have most. The count is halved every minute.
      unit: "{request}"
      attributes: [extension, sender]
      gauge:
        value_type: int
        async: true
    admission_wait_time:
      enabled: true
      stability: alpha
      description: The time that requests have waited, summed.
      unit: s
      attributes: [extension]
      sum:
        value_type: double
        monotonic: true
        async: true
    admission_waiting:
      enabled: true
      stability: alpha
      description: Requests that are waiting.
      unit: "{request}"
      attributes: [extension]
      gauge:
        value_type: int
        async: true
    admission_waits:
      enabled: true
      stability: alpha
      description: Times that a request had to wait. In a dry run, times that one would have had to.
      unit: "{wait}"
      attributes: [extension]
      sum:
        value_type: int
        monotonic: true
        async: true

# This describes the hand-written Config for config.schema.json. internal/e2e/schema holds the two equal.
config:
  properties:
    memory:
      description: How much memory the collector has.
      properties:
        assumed_limit_mib:
          description: The RSS at which the collector is killed, at least 32. 0 takes the cgroup's hard limit, or else the host's memory.
          type: int64
          default: 0
          minimum: 0
    max_wait:
      description: How long a request may wait for room, at least 10ms. A gRPC call waits at most half of its deadline.
      type: duration
      default: 3s
    sender:
      description: Who shares the budget with whom.
      properties:
        header:
          description: The header, or gRPC metadata key, that names a sender. Without it, the peer's IP address does. Its value appears in logs and telemetry.
          type: string
    dry_run:
      description: Admit everything at once, and only count.
      type: bool
      default: false
