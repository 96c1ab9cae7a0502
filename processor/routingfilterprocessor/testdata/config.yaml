every_signal:
  metrics: &table
    rules:
      - {name: a, action: drop, conditions: ['resource.attributes["k0"] == "a"', 'scope.name == "a"']}
  logs: *table
  traces: *table
  profiles: *table

bodies:
  error_mode: propagate
  logs:
    default: drop
    rules:
      - {name: dry, action: drop, dry_run: true, conditions: ['Len(log.body) > 0']}
      - {name: wanted, action: keep, context: log, conditions: ['body == "wanted"']}
      - {name: again, action: drop, conditions: ['log.body == "wanted"']}
      - {name: lenient, action: keep, error_mode: ignore, conditions: ['log.body == 1 and Len(log.body) > 0']}
      - {name: strict, action: keep, conditions: ['log.body == 2 and Len(log.body) > 0']}

no_tables:

pipelines:
  logs:
    rules:
      - {name: r, action: keep, pipelines: [logs/a], conditions: ["true"]}
