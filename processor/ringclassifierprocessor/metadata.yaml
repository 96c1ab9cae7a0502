display_name: Ring Classifier Processor
type: ringclassifier
github_project: bulkhead-otel/bulkhead

description: Gives each process a ring, from 0 (critical) to 5 (noise), within budgets, and remembers it across restarts.

status:
  class: processor
  disable_codecov_badge: true
  stability:
    alpha: [metrics]

tests:
  config:
    state: {path: rings.db}
  # Starting would write a state file into the source tree. TestLifecycle uses a temporary one.
  skip_lifecycle: true

attributes:
  arm:
    description: The name of the arm.
    type: string
  cause:
    description: Why the scrape passed. A new_series is a new process, ring or run, and a gap is a scrape that is late or follows missing ones.
    type: string
    enum: [cpu, memory, new_series, gap]
  entry:
    description: The kind of entry.
    type: string
    enum: [process, workload]
  experiment:
    description: The name of the experiment.
    type: string
  processor:
    description: The ID of the component.
    type: string
  reason:
    description: Whether the entry made room for another, or was unseen for too long.
    type: string
    enum: [capacity, age]
  ring:
    description: The ring, from 0 to 5.
    type: int
  rule:
    description: The name of the rule. Where no rule chose the ring, it is _leak, _usage, _workload or _new.
    type: string

telemetry:
  metrics:
    processor_ringclassifier_change_passes:
      enabled: true
      stability: alpha
      description: Scrapes of a process that the interval would have dropped, and that pass_changes let through.
      unit: "{scrape}"
      attributes: [processor, ring, cause]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_entries:
      enabled: true
      stability: alpha
      description: Entries in memory. Each kind is bounded by state.max_entries.
      unit: "{entry}"
      attributes: [processor, entry]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_evictions:
      enabled: true
      stability: alpha
      description: Entries that were forgotten.
      unit: "{entry}"
      attributes: [processor, entry, reason]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_experiment_end_time:
      enabled: true
      stability: alpha
      description: Unix time at which the experiment ends or ended.
      unit: "s"
      attributes: [processor, experiment]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_experiment_points_in:
      enabled: true
      stability: alpha
      description: Data points of the arm that came in, across restarts.
      unit: "{datapoint}"
      attributes: [processor, experiment, arm]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_experiment_points_out:
      enabled: true
      stability: alpha
      description: Data points of the arm that were passed on, across restarts.
      unit: "{datapoint}"
      attributes: [processor, experiment, arm]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_experiment_processes:
      enabled: true
      stability: alpha
      description: Processes that have joined the arm, across restarts.
      unit: "{process}"
      attributes: [processor, experiment, arm]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_experiment_start_time:
      enabled: true
      stability: alpha
      description: Unix time at which the experiment started.
      unit: "s"
      attributes: [processor, experiment]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_matches:
      enabled: true
      stability: alpha
      description: Live tracked processes that the rule matches, spilled or not.
      unit: "{process}"
      attributes: [processor, rule]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_moves:
      enabled: true
      stability: alpha
      description: Changes of ring, by the ring moved to.
      unit: "{move}"
      attributes: [processor, ring]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_processes:
      enabled: true
      stability: alpha
      description: Live tracked processes that carry the ring.
      unit: "{process}"
      attributes: [processor, ring]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_refused_admissions:
      enabled: true
      stability: alpha
      description: Resources that were classified without being tracked, as state.max_entries was reached.
      unit: "{resource}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_restored_points:
      enabled: true
      stability: alpha
      description: Thinned CPU points that were sent after all, with the next scrape, as the rate had changed.
      unit: "{datapoint}"
      attributes: [processor, ring]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_rule_errors:
      enabled: true
      stability: alpha
      description: Resources on which a condition failed. A condition that fails does not match.
      unit: "{resource}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_spilled:
      enabled: true
      stability: alpha
      description: Live tracked processes that a budget keeps out of their ring.
      unit: "{process}"
      attributes: [processor, rule]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_spills:
      enabled: true
      stability: alpha
      description: Times that a budget began to keep a process out of its ring.
      unit: "{spill}"
      attributes: [processor, rule]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_state_age:
      enabled: true
      stability: alpha
      description: Time since the state file was last known to hold every assignment, or since the start if it never was.
      unit: "s"
      attributes: [processor]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_state_errors:
      enabled: true
      stability: alpha
      description: Failures to open or write the state file, stalls of its disk, and damaged files found.
      unit: "{error}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_ringclassifier_state_size:
      enabled: true
      stability: alpha
      description: Size of the state file.
      unit: "By"
      attributes: [processor]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_suspects:
      enabled: true
      stability: alpha
      description: Live processes that are suspected of a memory leak.
      unit: "{process}"
      attributes: [processor]
      gauge:
        value_type: int
        async: true
    processor_ringclassifier_thinned_points:
      enabled: true
      stability: alpha
      description: Data points that the interval of a ring dropped.
      unit: "{datapoint}"
      attributes: [processor, ring]
      sum:
        value_type: int
        monotonic: true
        async: true

# This describes the hand-written Config for config.schema.json. internal/e2e/schema holds the two equal.
config:
  properties:
    state:
      description: What is remembered, and where.
      properties:
        path:
          description: The state file. Missing directories are created. Each collector and each instance needs its own.
          type: string
          minLength: 1
        max_entries:
          description: The most processes that are remembered, and the most workloads.
          type: int
          default: 20000
          minimum: 1
          maximum: 1000000
        max_age:
          description: How long an unseen entry is kept, at least 1m. Downtime does not count.
          type: duration
          default: 720h
        flush_interval:
          description: How often changed rings are written, at least 1ms.
          type: duration
          default: 5s
      required: [path]
    attribute:
      description: The name of the attribute that holds the ring.
      type: string
      default: ring
      minLength: 1
    target:
      description: Where the attribute goes.
      type: string
      enum: [resource, datapoint]
      default: resource
    identity:
      description: The resource attributes that tell processes apart.
      properties:
        host:
          description: What names a host, the scope of budgets.
          type: slice
          values: {type: string, minLength: 1}
          default: [host.name]
        workload:
          description: What a restarted process has in common with the one before it.
          type: slice
          values: {type: string, minLength: 1}
          default: [service.name, systemd.unit, process.executable.name, process.owner]
        process:
          description: What tells processes of a workload apart. A resource that lacks one of these passes untouched.
          type: slice
          values: {type: string, minLength: 1}
          default: [process.pid]
          minItems: 1
    metrics:
      description: The metrics that show usage. An empty name means none.
      properties:
        cpu:
          description: A sum in seconds, or a gauge in cores.
          type: string
          default: process.cpu.time
        memory:
          description: A gauge or a cumulative sum, in bytes.
          type: string
          default: process.memory.usage
        disk:
          description: A sum in bytes, or a gauge in bytes a second, such as bulkhead.process.storage.io.
          type: string
    rules:
      description: Rules that give a ring. They are tried in order, and the first match wins.
      type: slice
      values:
        properties:
          name:
            description: Unique, and shown in telemetry. It must not begin with _.
            type: string
            minLength: 1
            maxLength: 100
          ring:
            description: The ring of the processes that match.
            type: int
            minimum: 0
            maximum: 5
          budget:
            description: The most processes of a host that this rule puts in its ring. 0 is no bound of its own.
            type: int
            default: 0
            minimum: 0
          conditions:
            description: OTTL on the resource. Any one makes a match, and one that fails does not match.
            type: slice
            values: {type: string}
            minItems: 1
        required: [name, ring, conditions]
    new_ring:
      description: Where a process of an unknown workload starts.
      type: int
      default: 3
      minimum: 1
      maximum: 5
    min_dwell:
      description: The least time between two moves by usage, and before the first. It is 0s, or at least 1s.
      type: duration
      default: 10m
    max_hold:
      description: The longest that a ring keeps a process whose usage has fallen, from 1s to 24h. 0s means not at all.
      type: duration
      default: 12h
    rings:
      description: The settings of each ring, from 0 (critical) to 5 (noise).
      properties:
        ring_0:
          $ref: ring
          default: {budget: 50}
        ring_1:
          $ref: ring
          default: {min_cpu_cores: 0.5, min_memory_mib: 2048, min_disk_mib_per_second: 20, budget: 100}
        ring_2:
          $ref: ring
          default: {min_cpu_cores: 0.05, min_memory_mib: 256, min_disk_mib_per_second: 1, budget: 200}
        ring_3:
          $ref: ring
          default: {min_cpu_cores: 0.005, min_memory_mib: 32, min_disk_mib_per_second: 0.05, budget: 500}
        ring_4:
          $ref: ring
          default: {budget: 1000}
        ring_5:
          $ref: ring
    leak:
      description: What becomes of a suspected leak.
      properties:
        ring:
          description: The ring of a suspected leak.
          type: int
          default: 1
          minimum: 1
          maximum: 5
        min_growth_mib:
          description: The least rise of the memory floor that can be a leak.
          type: float64
          default: 100
          minimum: 1
        across_restarts:
          description: Also suspect a workload whose successive processes each climb until they end.
          type: bool
          default: true
    experiment:
      description: Tries other thresholds or intervals on shares of the workloads.
      properties:
        name:
          description: It identifies the experiment across restarts. A new name starts a new one.
          type: string
          minLength: 1
          maxLength: 100
        duration:
          description: How long it runs, at least 1s.
          type: duration
        arms:
          description: The shares of the workloads.
          type: slice
          minItems: 1
          maxItems: 16
          values:
            properties:
              name:
                description: Unique among the arms.
                type: string
                minLength: 1
                maxLength: 100
              weight:
                description: Its share of the workloads, relative to the other arms.
                type: int
                minimum: 1
                maximum: 1000000
              rings:
                description: Other values for the keys of each ring.
                properties:
                  ring_0:
                    $ref: arm_ring
                  ring_1:
                    $ref: arm_ring
                  ring_2:
                    $ref: arm_ring
                  ring_3:
                    $ref: arm_ring
                  ring_4:
                    $ref: arm_ring
                  ring_5:
                    $ref: arm_ring
            required: [name, weight]
      required: [name, duration, arms]

exported_configs:
  ring:
    description: One ring. Only rings 1 to 3 have thresholds, and ring 5 has no budget.
    properties:
      budget:
        description: The most processes of a host in the ring. 0 is no bound.
        type: int
        minimum: 0
      min_cpu_cores: &min_cpu_cores
        description: The CPU use that reaches this ring. Any one threshold is enough.
        type: float64
        minimum: 0
      min_memory_mib: &min_memory_mib
        description: The memory that reaches this ring.
        type: float64
        minimum: 0
      min_disk_mib_per_second: &min_disk_mib_per_second
        description: The disk traffic that reaches this ring, if a disk metric is named.
        type: float64
        minimum: 0
      interval: &interval
        description: Pass one scrape of each process per interval, at least 1s. 0s passes all.
        type: duration
      pass_changes: &pass_changes
        description: Within the interval, also pass a scrape in which CPU or memory has changed.
        type: bool
      change_cpu_cores:
        <<: &change_cpu_cores
          description: The least change of the CPU rate that passes.
          type: float64
          minimum: 0
        default: 0.2
      change_memory_mib:
        <<: &change_memory_mib
          description: The least change of memory that passes. Memory must also change by change_memory_percent.
          type: float64
          minimum: 0
        default: 32
      change_memory_percent:
        <<: &change_memory_percent
          description: The least change of memory that passes, as a percentage of the lower value.
          type: float64
          minimum: 0
        default: 20
  arm_ring:
    description: One ring in an arm. A key that is left out keeps the value that it has under rings.
    properties:
      min_cpu_cores: *min_cpu_cores
      min_memory_mib: *min_memory_mib
      min_disk_mib_per_second: *min_disk_mib_per_second
      interval: *interval
      pass_changes: *pass_changes
      change_cpu_cores: *change_cpu_cores
      change_memory_mib: *change_memory_mib
      change_memory_percent: *change_memory_percent
