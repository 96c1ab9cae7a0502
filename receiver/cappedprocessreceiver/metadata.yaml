type: cappedprocess
display_name: Capped Process Receiver
description: Reports the processes that matter one by one, sums the rest, and never exceeds its cap.
github_project: bulkhead-otel/bulkhead

status:
  class: receiver
  disable_codecov_badge: true
  stability:
    alpha: [metrics]

sem_conv_version: 1.43.0

# The twins of the two scraper.process gates of host_metrics. A gate's ID can be registered only once.
feature_gates:
  - id: receiver.cappedprocess.DontEmitV0SystemConventions
    description: With EmitV1SystemConventions, stops the older form of each metric that has a v1 form.
    stage: alpha
    from_version: v0.1.0
    reference_url: https://github.com/open-telemetry/semantic-conventions/issues/3041
  - id: receiver.cappedprocess.EmitV1SystemConventions
    description: Sends the v1 form of each enabled metric that has one.
    stage: alpha
    from_version: v0.1.0
    reference_url: https://github.com/open-telemetry/semantic-conventions/issues/3041

resource_attributes:
  bulkhead.command_line.hash:
    description: 16 hex digits of the SHA-256 of the redacted command line, taken before it is cut.
    enabled: false
    type: string
  bulkhead.rollup:
    description: True on a resource that sums many processes. A single process does not have it.
    enabled: true
    type: bool
  container.id:
    description: The container that the cgroup path names. Linux only.
    enabled: false
    type: string
  k8s.pod.uid:
    description: The Kubernetes pod that the cgroup path names. Linux only.
    enabled: false
    type: string
  process.cgroup:
    description: The text of /proc/PID/cgroup. Linux only.
    enabled: false
    type: string
  process.command:
    description: The first argument, redacted and cut.
    enabled: true
    type: string
  process.command_line:
    description: All arguments joined by spaces, redacted and cut.
    enabled: true
    type: string
  process.executable.name:
    description: The name of the process, completed if the kernel cut it to 15 bytes.
    enabled: true
    type: string
  process.executable.path:
    description: Where the executable is.
    enabled: true
    type: string
  process.linux.cgroup:
    description: The same text as process.cgroup, under its newer name. Linux only.
    enabled: false
    type: string
  process.owner:
    description: The name of the real user, or the uid if it has none.
    enabled: true
    type: string
  process.parent_pid:
    description: The PID of the parent.
    enabled: true
    type: int
  process.pid:
    description: The PID.
    enabled: true
    type: int
  service.name:
    description: The service that the process belongs to, by the `services` list or else by its command line and unit.
    enabled: false
    type: string
  systemd.unit:
    description: The systemd unit that the cgroup path names. Linux only.
    enabled: false
    type: string

attributes:
  context_switch_type:
    name_override: type
    description: Whether the process gave up the CPU or lost it.
    type: string
    requirement_level: recommended
    enum: [involuntary, voluntary]
  cpu.mode:
    description: Where the time was spent.
    type: string
    requirement_level: required
    enum: [system, user, iowait]
  direction:
    description: Whether the process read or wrote.
    type: string
    requirement_level: recommended
    enum: [read, write]
  disk.io.direction:
    description: Whether the process read or wrote.
    type: string
    requirement_level: required
    enum: [read, write]
  entry:
    description: A name, a unit, a service or a regexp, as the config has it.
    type: string
  list:
    description: The config key of a list, `always::names`, `always::units` or `always::services`.
    type: string
  paging_fault_type:
    name_override: type
    description: Whether the fault had to wait for storage (major).
    type: string
    requirement_level: recommended
    enum: [major, minor]
  placement:
    description: Where a process is reported. `rollup` is a named rollup, `other` is `_other`; `excluded` and `unread` are in no resource.
    type: string
    enum: [seat, rollup, other, excluded, unread]
  process.context_switch.type:
    description: Whether the process gave up the CPU or lost it.
    type: string
    requirement_level: required
    enum: [involuntary, voluntary]
  reason:
    description: Why a read failed.
    type: string
    enum: [denied, malformed, blocked, other]
  receiver:
    description: The ID of the receiver.
    type: string
  state:
    description: Where the time was spent.
    type: string
    requirement_level: recommended
    enum: [system, user, wait]
  system.paging.fault.type:
    description: Whether the fault had to wait for storage (major).
    type: string
    requirement_level: recommended
    enum: [major, minor]

metrics:
  bulkhead.group.cpu.time:
    enabled: false
    description: User and system CPU time of the group, with that of its seated members. Rollups only.
    unit: s
    stability: development
    sum: {value_type: double, aggregation_temporality: cumulative, monotonic: true}
  bulkhead.group.exits:
    enabled: false
    description: Processes that scrapes have seen leave the group, seated or not. Rollups only.
    unit: "{process}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
  bulkhead.group.expected:
    enabled: false
    description: 1 on the rollup of a service that the config marks as expected. Other resources do not have it.
    unit: "{service}"
    stability: development
    gauge: {value_type: int}
  bulkhead.group.oom_kills:
    enabled: false
    description: Processes of the group that the OOM killer has ended, where the counter of a cgroup tells. Linux only. Rollups only.
    unit: "{kill}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
  bulkhead.group.open_files.utilization:
    enabled: false
    description: The highest share of its limit on open files that a member of the group uses, from 0 to 1. Linux only. Rollups only.
    unit: "1"
    stability: development
    gauge: {value_type: double}
  bulkhead.group.processes:
    enabled: false
    description: Live processes of the group, seated or not. Rollups only.
    unit: "{process}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  bulkhead.group.restarts:
    enabled: false
    description: Scrapes that found a main process of the group replaced by one with the same command line. Workers, cron jobs and the commands of scripts do not count. Rollups only.
    unit: "{restart}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
  bulkhead.group.starts:
    enabled: false
    description: Processes that scrapes have seen join the group, seated or not. Rollups only.
    unit: "{process}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
  bulkhead.group.storage.io:
    enabled: false
    description: Bytes that the group has read from and written to storage, with those of its seated members. Linux only. Rollups only.
    unit: "By"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [direction]
  bulkhead.process.count:
    enabled: true
    description: Processes in the rollup. Rollups only.
    unit: "{process}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  bulkhead.process.storage.io:
    enabled: false
    description: Bytes read from and written to storage, with those of reaped children that no other series has. Linux only.
    unit: "By"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [direction]
  process.context_switches:
    enabled: false
    description: Context switches of all threads. Linux only. Single processes only.
    unit: "{count}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [context_switch_type]
    migration:
      to: process.context_switches@v1
      through_gates: &gates
        disable_old: receiver.cappedprocess.DontEmitV0SystemConventions
        enable_new: receiver.cappedprocess.EmitV1SystemConventions
  process.context_switches@v1:
    enabled: false
    description: Context switches of all threads. Linux only. Single processes only.
    unit: "{context_switch}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [process.context_switch.type]
  process.cpu.time:
    enabled: true
    description: CPU time used.
    unit: "s"
    stability: development
    sum: {value_type: double, aggregation_temporality: cumulative, monotonic: true}
    attributes: [state]
    migration:
      to: process.cpu.time@v1
      through_gates: *gates
  process.cpu.time@v1:
    enabled: false
    description: CPU time used.
    unit: "s"
    stability: development
    sum: {value_type: double, aggregation_temporality: cumulative, monotonic: true}
    attributes: [cpu.mode]
  process.cpu.utilization:
    enabled: false
    description: Share of all CPUs used since the last scrape, from 0 to 1. A series has none in its first scrape.
    unit: "1"
    stability: development
    gauge: {value_type: double}
    attributes: [state]
    migration:
      to: process.cpu.utilization@v1
      through_gates: *gates
  process.cpu.utilization@v1:
    enabled: false
    description: Share of all CPUs used since the last scrape, from 0 to 1. A series has none in its first scrape.
    unit: "1"
    stability: development
    gauge: {value_type: double}
    attributes: [cpu.mode]
  process.disk.io:
    enabled: true
    description: Bytes passed to read and write calls. Single processes only.
    unit: "By"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [direction]
    migration:
      to: process.disk.io@v1
      through_gates: *gates
  process.disk.io@v1:
    enabled: false
    description: Bytes passed to read and write calls. Single processes only.
    unit: "By"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [disk.io.direction]
  process.disk.operations:
    enabled: false
    description: Read and write calls. Single processes only.
    unit: "{operations}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [direction]
  process.handles:
    enabled: false
    description: Open handles. Windows only. Single processes only.
    unit: "{count}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    migration:
      to: process.windows.handle.count@v1
      through_gates: *gates
  process.memory.usage:
    enabled: true
    description: Resident memory.
    unit: "By"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  process.memory.utilization:
    enabled: false
    description: Resident memory as a percentage of the host's, from 0 to 100.
    unit: "1"
    stability: development
    gauge: {value_type: double}
  process.memory.virtual:
    enabled: true
    description: Virtual memory.
    unit: "By"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  process.open_file_descriptors:
    enabled: false
    description: Open file descriptors. Single processes only.
    unit: "{count}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    migration:
      to: process.unix.file_descriptor.count@v1
      through_gates: *gates
  process.paging.faults:
    enabled: false
    description: Page faults. Linux only.
    unit: "{faults}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [paging_fault_type]
    migration:
      to: process.paging.faults@v1
      through_gates: *gates
  process.paging.faults@v1:
    enabled: false
    description: Page faults. Linux only.
    unit: "{fault}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [system.paging.fault.type]
  process.signals_pending:
    enabled: false
    description: Distinct signals that wait for the process. Linux only. Single processes only.
    unit: "{signals}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  process.thread.count@v1:
    enabled: false
    description: Threads.
    unit: "{thread}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  process.threads:
    enabled: false
    description: Threads.
    unit: "{threads}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    migration:
      to: process.thread.count@v1
      through_gates: *gates
  process.unix.file_descriptor.count@v1:
    enabled: false
    description: Open file descriptors. Single processes only.
    unit: "{file_descriptor}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
  process.uptime:
    enabled: false
    description: Time since the process started. Single processes only.
    unit: "s"
    stability: development
    gauge: {value_type: double}
  process.windows.handle.count@v1:
    enabled: false
    description: Open handles. Windows only. Single processes only.
    unit: "{handle}"
    stability: development
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}

telemetry:
  metrics:
    cappedprocess_always_unmatched:
      enabled: true
      description: 1 for an entry of `always` that has matched no process since the receiver started, and otherwise 0.
      unit: "{entry}"
      stability: development
      gauge: {value_type: int}
      attributes: [receiver, list, entry]
    cappedprocess_always_unseated:
      enabled: true
      description: Processes that match `always` and have no seat, because more match than `max_processes`.
      unit: "{process}"
      stability: development
      gauge: {value_type: int}
      attributes: [receiver]
    cappedprocess_forgotten_exits:
      enabled: true
      description: Exits that were forgotten early because too many different commands had exited. A later restart of one of them is not counted.
      unit: "{exit}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]
    cappedprocess_processes:
      enabled: true
      description: Processes in the last scrape, by where they are reported.
      unit: "{process}"
      stability: development
      gauge: {value_type: int}
      attributes: [receiver, placement]
    cappedprocess_read_failures:
      enabled: true
      description: Reads of a process that failed. A process that exits is not a failure.
      unit: "{read}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver, reason]
    cappedprocess_scrape_failures:
      enabled: true
      description: Scrapes that could not list the processes, stalled or panicked.
      unit: "{scrape}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]
    cappedprocess_scrape_timeouts:
      enabled: true
      description: Scrapes that passed `timeout`, and left some processes for the next one.
      unit: "{scrape}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]
    cappedprocess_seat_changes:
      enabled: true
      description: Seats given to a process that had none, after the first scrape.
      unit: "{seat}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]
    cappedprocess_services_unmatched:
      enabled: true
      description: 1 for a name in `services` that has matched no process since the receiver started, and otherwise 0.
      unit: "{entry}"
      stability: development
      gauge: {value_type: int}
      attributes: [receiver, entry]
    cappedprocess_skipped_reads:
      enabled: true
      description: Reads saved because the CPU clock of a process had not moved. It stays 0 where the skip is unavailable.
      unit: "{read}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]
    cappedprocess_truncated_command_lines:
      enabled: true
      description: Reads of a command line that was longer than `command_line::max_length`.
      unit: "{read}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]
    cappedprocess_unwatched_cgroups:
      enabled: true
      description: Times that a cgroup was left out of `bulkhead.group.oom_kills` because there were too many.
      unit: "{cgroup}"
      stability: development
      sum: {value_type: int, monotonic: true}
      attributes: [receiver]

# This describes the hand-written Config for config.schema.json. internal/e2e/schema holds the two equal.
config:
  properties:
    # The first three are scraperhelper's. mdatagen would fetch a reference to them from GitHub.
    collection_interval:
      description: The time between scrapes.
      type: duration
      default: 1m
    initial_delay:
      description: The time before the first scrape.
      type: duration
      default: 1s
    timeout:
      description: How long a scrape may read. Processes that it has not reached keep their earlier values. 0s is no limit.
      type: duration
      default: 0s
    root_path:
      description: Where the host's root is mounted. Without it, "/". Linux only.
      type: string
    max_processes:
      description: The number of seats, which are processes that are reported one by one. 0 reports rollups alone.
      type: int
      default: 100
      minimum: 0
    max_processes_per_group:
      description: The most seats of one group. 0 is no limit.
      type: int
      default: 0
      minimum: 0
    rank_by:
      description: What wins a seat, by turns in this order.
      type: slice
      values:
        type: string
        enum: [cpu, memory, disk, open_files, growth]
      default: [cpu, memory]
      uniqueItems: true
    max_groups:
      description: The number of rollups besides _other.
      type: int
      default: 50
      minimum: 0
    group_by:
      description: The resource attributes that tell rollups apart. Single processes get them too.
      type: slice
      values:
        type: string
        enum: [service.name, process.executable.name, process.owner, systemd.unit, container.id, k8s.pod.uid]
      default: [process.executable.name]
      uniqueItems: true
    services:
      description: Names of your own for services, tried in order. Each needs at least one condition, and a process must meet all of them.
      type: slice
      values:
        properties:
          name:
            description: The value of service.name.
            type: string
            minLength: 1
          command_line:
            description: A regexp that matches anywhere in the redacted command line.
            type: string
          executable:
            description: A regexp that must match the executable's whole name.
            type: string
          owner:
            description: A regexp that must match the whole owner.
            type: string
          unit:
            description: A regexp that must match the whole systemd unit.
            type: string
          expected:
            description: The service has a rollup before all others, even while it does not run. It needs service.name in group_by.
            type: bool
            default: false
        required: [name]
    stale_markers:
      description: Sends a series once more when it ends, flagged NoRecordedValue.
      type: bool
      default: true
    always:
      description: The processes that are seated first, inside the cap, at any age.
      properties:
        names:
          description: Process names.
          type: slice
          values: {type: string}
        units:
          description: Systemd units, such as api.service.
          type: slice
          values: {type: string}
        services:
          description: Values of service.name.
          type: slice
          values: {type: string}
        match_type:
          $ref: match_type
    include:
      $ref: match
      description: If it has names, all other processes are left out, from the rollups too.
    exclude:
      $ref: match
      description: Processes to leave out, from the rollups too. It wins over include and always.
    scrape_process_delay:
      description: How old a process must be to have a seat, or to begin or keep a rollup that is not stable.
      type: duration
      default: 0s
    command_line:
      description: The form of process.command and process.command_line.
      properties:
        max_length:
          description: The bytes that are kept, after redaction.
          type: int
          default: 1024
          minimum: 1
          maximum: 65536
        redact:
          description: More words that mark the name of a secret.
          type: slice
          values: {type: string}
    metrics:
      $ref: ./internal/metadata.metrics_config
      description: Which metrics are sent, as in host_metrics.
    resource_attributes:
      $ref: ./internal/metadata.resource_attributes_config
      description: Which resource attributes are sent, as in host_metrics.
    mute_process_all_errors:
      $ref: mute
    mute_process_name_error:
      $ref: mute
    mute_process_io_error:
      $ref: mute
    mute_process_cgroup_error:
      $ref: mute
    mute_process_exe_error:
      $ref: mute
    mute_process_user_error:
      $ref: mute

exported_configs:
  match:
    properties:
      names:
        description: Process names.
        type: slice
        values: {type: string}
      match_type:
        $ref: match_type
      regexp:
        description: Accepted so that a host_metrics block can be pasted. It has no effect.
        properties:
          cacheenabled:
            description: It has no effect.
            type: bool
          cachemaxnumentries:
            description: It has no effect.
            type: int
  match_type:
    description: How names are matched. Without it, strictly. A regexp matches anywhere in the name unless it is anchored.
    type: string
    enum: [strict, regexp]
  mute:
    description: Accepted so that a host_metrics block can be pasted. It has no effect.
    type: bool
