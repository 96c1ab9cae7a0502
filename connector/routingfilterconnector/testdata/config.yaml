bodies:
  logs:
    default_pipelines: [logs/rest]
    rules:
      - {name: dry, dry_run: true, pipelines: [logs/a], conditions: ["true"]}
      - {name: a, pipelines: [logs/a], conditions: ['log.body == "a"']}
      - {name: b, pipelines: [logs/b], conditions: ['log.body == "b"']}
      - {name: both, pipelines: [logs/a, logs/b], conditions: ['log.body == "both"']}
      - {name: noise, action: drop, conditions: ['log.body == "noise"']}

twins:
  logs:
    rules:
      - {name: all, pipelines: [logs/a, logs/b], conditions: ["true"]}
      - {name: late, pipelines: [logs/a, logs/b], conditions: ['log.body == "a"']}
