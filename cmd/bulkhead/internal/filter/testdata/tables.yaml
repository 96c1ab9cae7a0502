exporters:
  otlp_http: {headers: {token: "${env:NEVER_SET}"}}
processors:
  routingfilter/noise:
    metrics:
      rules:
        - name: maybe
          action: drop
          dry_run: true
          conditions: ['IsMatch(metric.name, "api.*")']
        - name: long-hosts
          action: drop
          conditions: ['Len(resource.attributes["host.name"]) > ${env:LONGEST:-5}']
        - name: all
          action: keep
          conditions: ["true"]
        - name: late
          action: drop
          conditions: ['datapoint.attributes["state"] == "idle"']
    traces:
      rules:
        - {name: chatter, action: drop, conditions: ['spanevent.name == "tick"']}
connectors:
  routingfilter:
    metrics:
      rules:
        - {name: api, pipelines: [metrics/a, metrics/b], conditions: ['metric.name == "api.calls"']}
    profiles:
      default_pipelines: [profiles/rest]
