display_name: Self Profiler Extension
type: selfprofiler
github_project: bulkhead-otel/bulkhead

status:
  disable_codecov_badge: true
  class: extension
  stability:
    alpha: [extension]

tests:
  config:
    # Nothing can be made here, so the generated tests leave no files behind.
    directory: /dev/null/profiles

attributes:
  operation:
    description: What failed.
    type: string
    enum: [directory, snapshot, retention, http, metrics, stall, panic]
  outcome:
    description: How the run ended.
    type: string
    enum: [clean, crashed, oom_killed, likely_oom, killed, failed_reload]
  profile:
    description: The kind of profile.
    type: string
  reason:
    description: Why it happened. For deletions age, thinned, size or runs; for skipped profiles headroom, busy or budget.
    type: string
  trigger:
    description: What caused the snapshot.
    type: string
    enum: [start, warmup, reload, interval, memory, memory_limiter, admission, goroutines, cpu, shutdown]

telemetry:
  metrics:
    selfprofiler_errors:
      enabled: true
      stability: alpha
      description: Failed attempts to write or prune the directory, to listen, or to read the collector's own metrics; stalls of the disk; and panics that were contained.
      unit: "{error}"
      attributes: [operation]
      sum:
        value_type: int
        monotonic: true
    selfprofiler_forced_gcs:
      enabled: true
      stability: alpha
      description: Garbage collections forced to get a fresh heap profile, or to free the buffers of a CPU profile.
      unit: "{collection}"
      sum:
        value_type: int
        monotonic: true
    selfprofiler_heap_growth:
      enabled: true
      stability: alpha
      description: Growth of the live heap while it looks like a leak, and otherwise 0.
      unit: By/h
      gauge:
        value_type: int
        async: true
    selfprofiler_last_snapshot_age:
      enabled: true
      stability: alpha
      description: Time since the last snapshot was written, or since the run began if there is none.
      unit: s
      gauge:
        value_type: double
        async: true
    selfprofiler_memory_limit:
      enabled: true
      stability: alpha
      description: The memory use at which the collector expects to be killed.
      unit: By
      gauge:
        value_type: int
        async: true
    selfprofiler_memory_usage:
      enabled: true
      stability: alpha
      description: The memory that counts against the limit.
      unit: By
      gauge:
        value_type: int
        async: true
    selfprofiler_previous_run:
      enabled: true
      stability: alpha
      description: Always 1, with the outcome of the latest run that was over when this one began. Absent if there was none.
      unit: "{run}"
      attributes: [outcome]
      gauge:
        value_type: int
        async: true
    selfprofiler_profiles_skipped:
      enabled: true
      stability: alpha
      description: Profiles that were due but not taken.
      unit: "{profile}"
      attributes: [profile, reason]
      sum:
        value_type: int
        monotonic: true
    selfprofiler_run_age:
      enabled: true
      stability: alpha
      description: Time since the run began. Unlike the collector's own uptime, a reload does not restart it.
      unit: s
      gauge:
        value_type: double
        async: true
    selfprofiler_snapshots:
      enabled: true
      stability: alpha
      description: Snapshots written.
      unit: "{snapshot}"
      attributes: [trigger]
      sum:
        value_type: int
        monotonic: true
    selfprofiler_snapshots_deleted:
      enabled: true
      stability: alpha
      description: Snapshots that retention deleted.
      unit: "{snapshot}"
      attributes: [reason]
      sum:
        value_type: int
        monotonic: true
    selfprofiler_store_size:
      enabled: true
      stability: alpha
      description: Size of the snapshot directory, without foreign files. It is measured at each pruning, and follows this process in between.
      unit: By
      gauge:
        value_type: int
        async: true
    selfprofiler_time_to_limit:
      enabled: true
      stability: alpha
      description: Time until the leak takes the collector to its limit, with the largest spike of the run on top. Absent unless the heap looks like a leak.
      unit: s
      gauge:
        value_type: double
        async: true

# This describes the hand-written Config for config.schema.json. internal/e2e/schema holds the two equal.
config:
  properties:
    directory:
      description: Where snapshots go. It must outlive the process and its container. On Windows the default is under %ProgramData%.
      type: string
      default: /var/lib/otelcol/profiles
      minLength: 1
    interval:
      description: The time between routine snapshots, at least 100ms.
      type: duration
      default: 1m
    profiles:
      description: The kinds of profile to take.
      type: slice
      values:
        type: string
        enum: [heap, goroutine, cpu, block, mutex, threadcreate, goroutineleak]
      default: [heap, goroutine, cpu]
      minItems: 1
      uniqueItems: true
    block_profile_fraction:
      description: For runtime.SetBlockProfileRate. 0 leaves the runtime's setting alone.
      type: int
      default: 0
      minimum: 0
    mutex_profile_fraction:
      description: For runtime.SetMutexProfileFraction. 0 leaves the runtime's setting alone.
      type: int
      default: 0
      minimum: 0
    cpu:
      description: When CPU profiles are taken.
      properties:
        interval:
          description: The time between routine CPU profiles, at least their duration. 0s takes one only when CPU use jumps or stays high.
          type: duration
          default: 10m
        duration:
          description: The length of a CPU profile, at least 100ms.
          type: duration
          default: 10s
    memory:
      description: The snapshots that are taken as memory runs out.
      properties:
        assumed_limit_mib:
          description: The RSS at which a kill is expected. It limits nothing. 0 takes the cgroup's limit, or else the host's memory.
          type: int64
          default: 0
          minimum: 0
        force_gc:
          description: Allows a few forced collections, without which a profile often misses a fast leak.
          type: bool
          default: true
    retention:
      description: The bounds of the directory.
      properties:
        max_size_mib:
          description: The bound on all runs together. Keep it below the size of the volume.
          type: int64
          default: 256
          minimum: 1
        max_age:
          description: The age at which a snapshot is deleted. A run's baselines and last snapshot stay as long as the run does.
          type: duration
          default: 1080h
    record:
      description: What is stored to name the instance at fault, and the change that caused it.
      properties:
        config:
          description: Stores the config's shape at each start and reload, without its secrets.
          type: bool
          default: true
        metrics:
          description: Stores the collector's own figures by instance.
          type: bool
          default: true
        labels:
          description: Puts each component's id into goroutine and CPU profiles.
          type: bool
          default: true
    # Its keys are confighttp's, and differ between Collector releases. It may also be null, which turns the server on.
    http:
      description: A confighttp server for the report and the files, read-only. It is off unless this key is there. Its endpoint is localhost:1778 unless set.
      type: any
