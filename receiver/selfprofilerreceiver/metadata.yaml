type: selfprofiler
display_name: Self-Profiler Receiver
description: Sends the selfprofiler extension's snapshots into a profiles pipeline, a dead run's last ones first.
github_project: bulkhead-otel/bulkhead

status:
  disable_codecov_badge: true
  class: receiver
  stability:
    development: [profiles]

attributes:
  reason:
    description: Why the file was not sent.
    type: string
    enum: [crashed, damaged, deleted, rejected]

telemetry:
  metrics:
    selfprofiler_receiver_forwarded_files:
      enabled: true
      stability: development
      description: Profile files that the pipeline accepted.
      unit: "{file}"
      sum:
        value_type: int
        monotonic: true
    selfprofiler_receiver_pending_snapshots:
      enabled: true
      stability: development
      description: Snapshots that were found and are not yet sent.
      unit: "{snapshot}"
      gauge:
        value_type: int
    selfprofiler_receiver_skipped_files:
      enabled: true
      stability: development
      description: Profile files that were given up, by reason.
      unit: "{file}"
      attributes: [reason]
      sum:
        value_type: int
        monotonic: true

tests:
  config:
    directory: testdata/absent

# This describes the hand-written Config for config.schema.json. internal/e2e/schema holds the two equal.
config:
  properties:
    directory:
      description: The selfprofiler extension's directory. It may appear later.
      type: string
      minLength: 1
    profiles:
      description: The kinds of profile to send.
      type: slice
      values:
        type: string
        enum: [heap, goroutine, cpu, block, mutex, threadcreate, goroutineleak]
      default: [heap, goroutine, cpu]
      minItems: 1
    poll_interval:
      description: The time between checks for new snapshots, at least 10ms.
      type: duration
      default: 10s
    checkpoint_file:
      description: The record of what was sent. Without it, a file in directory that is named after the receiver.
      type: string
  required: [directory]
