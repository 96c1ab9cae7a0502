# Each released component with something to count. It also sets the keys that print-config
# leaves out of defaults.yaml: those inside lists, and those that it omits when they are empty.
extensions:
  selfprofiler: {directory: profiles, interval: 1s, memory: {assumed_limit_mib: 4096}}

receivers:
  selfprofiler: {directory: profiles, poll_interval: 100ms}
  cappedprocess:
    collection_interval: 200ms
    initial_delay: 0s
    max_processes: 3
    always: {names: [^otelcol-bulkhead$], units: [^absent$], match_type: regexp}
    exclude: {names: [^absent$], match_type: regexp, regexp: {cacheenabled: true, cachemaxnumentries: 10}}
    command_line: {max_length: 16, redact: [secret]}
    mute_process_all_errors: true
    mute_process_name_error: true
    mute_process_io_error: true
    mute_process_cgroup_error: true
    mute_process_exe_error: true
    mute_process_user_error: true
    resource_attributes:
      bulkhead.command_line.hash: {enabled: true}
    metrics:
      process.context_switches: {enabled: true}
      process.cpu.utilization: {enabled: true}
      process.disk.operations: {enabled: true}
      process.memory.utilization: {enabled: true}
      process.open_file_descriptors: {enabled: true}
      process.paging.faults: {enabled: true}
      process.signals_pending: {enabled: true}
      process.threads: {enabled: true}
      process.uptime: {enabled: true}
  # No pipeline uses this one, as its attributes depend on what else runs on the host.
  cappedprocess/groups:
    group_by: [process.executable.name, process.owner, systemd.unit, container.id, k8s.pod.uid]

processors:
  resource:
    attributes: [{key: host.name, value: here, action: upsert}]
  ringclassifier:
    state: {path: rings.db, flush_interval: 1s}
    rules:
      - {name: everything, ring: 0, budget: 1, conditions: ['resource.attributes["process.pid"] > 0']}
    experiment:
      name: slower
      duration: 1h
      arms:
        - {name: control, weight: 1}
        - {name: lean, weight: 1, rings: {ring_3: {min_cpu_cores: 0.01, min_memory_mib: 64, interval: 1s}}}
  ringclassifier/datapoint: {state: {path: other-rings.db}, target: datapoint}
  routingfilter:
    error_mode: silent
    metrics:
      default: keep
      rules:
        - &failing {name: failing, action: drop, error_mode: silent, conditions: ['Len(resource.attributes["process.pid"]) > 0']}
        - &preview {name: preview, action: drop, dry_run: true, context: metric, conditions: ['metric.name == "process.cpu.time"']}
        - {name: memory, action: keep, conditions: ['metric.name == "process.memory.usage"']}

connectors:
  routingfilter/route:
    error_mode: propagate
    metrics:
      default_pipelines: [metrics/out]
      rules:
        - *failing
        - *preview
        - {name: memory, action: route, pipelines: [metrics/out], conditions: ['metric.name == "process.memory.usage"']}

exporters:
  otlp_http: {endpoint: "${env:SINK:-http://localhost:4318}"}

service:
  extensions: [selfprofiler]
  pipelines:
    metrics: {receivers: [cappedprocess], processors: [resource, ringclassifier, routingfilter], exporters: [routingfilter/route]}
    metrics/out: {receivers: [routingfilter/route], exporters: [otlp_http]}
    profiles: {receivers: [selfprofiler], exporters: [otlp_http]}
