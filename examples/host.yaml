# This host's processes, through the whole pack, at a local Prometheus endpoint. "make run" starts it.
extensions:
  selfprofiler:
    directory: .state/profiles
    http:
      endpoint: localhost:1778

receivers:
  cappedprocess:
    collection_interval: 15s
    max_processes: 100
    max_groups: 50

processors:
  # No scraper sets host.name, and rings are kept by host.
  resource:
    attributes:
      - {key: host.name, value: "${env:BULKHEAD_HOST:-localhost}", action: upsert}
  ringclassifier:
    state:
      path: .state/rings.db
  routingfilter:
    metrics:
      rules:
        # CPU, memory and disk I/O always pass, so that their sums stay those of the host.
        # Rings do not count disk I/O, so the heaviest writer can be in ring 4.
        - name: idle-detail
          action: drop
          conditions:
            - resource.attributes["ring"] >= 4 and metric.name == "process.memory.virtual"

exporters:
  prometheus:
    endpoint: localhost:8889
    # Without these labels all processes collapse into one series.
    resource_constant_labels:
      included: [host.name, process.pid, process.executable.name, bulkhead.rollup]

service:
  extensions: [selfprofiler]
  pipelines:
    metrics:
      receivers: [cappedprocess]
      processors: [resource, ringclassifier, routingfilter]
      exporters: [prometheus]
