# Valid configs to put mistakes into. Each list of objects has one item, and each object has its required keys,
# so that a config is refused for its one mistake alone.
extensions:
  admission: {}
  selfprofiler: {}

receivers:
  selfprofiler: {directory: profiles}
  cappedprocess:
    services: [{name: api, executable: api}]

processors:
  ringclassifier:
    state: {path: rings.db}
    rules: [{name: all, ring: 0, conditions: ["true"]}]
    experiment: {name: trial, duration: 1h, arms: [{name: base, weight: 1}]}
  routingfilter:
    metrics:
      rules: [{name: all, action: drop, conditions: ["true"]}]
    logs:
      rules: [{name: all, action: limit, limit: {per_second: 1, by: [log.body]}, conditions: ["true"]}]
    traces:
      rules: [{name: all, action: sample, sample: {percent: 10}, conditions: ["true"]}]
    profiles:
      rules: [{name: all, action: keep, conditions: ["true"]}]

connectors:
  routingfilter:
    metrics:
      rules: [{name: all, pipelines: [metrics/out], conditions: ["true"]}]
    logs:
      rules: [{name: all, action: limit, limit: {per_second: 1, by: [log.body]}, pipelines: [logs/out], conditions: ["true"]}]
    traces:
      rules: [{name: all, action: sample, sample: {percent: 10}, pipelines: [traces/out], conditions: ["true"]}]
    profiles:
      rules: [{name: all, action: drop, conditions: ["true"]}]
