state: {path: /var/lib/otelcol/rings.db, max_entries: 5000}
identity:
  workload: [service.name]
rules:
  - name: databases
    ring: 0
    budget: 20
    conditions: ['resource.attributes["process.executable.name"] == "postgres"']
rings:
  ring_1: {budget: 7}
  ring_4: {interval: 2m}
experiment:
  name: slower-ring-3
  duration: 24h
  arms:
    - {name: control, weight: 90}
    - {name: lean, weight: 10, rings: {ring_3: {interval: 1m}, ring_4: {interval: 0s}}}
