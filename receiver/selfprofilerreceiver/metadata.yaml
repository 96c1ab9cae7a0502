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
