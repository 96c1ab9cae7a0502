display_name: Routing Filter Connector
type: routingfilter
github_project: bulkhead-otel/bulkhead

description: Sends each item to the pipelines of the first rule that matches it, from one ordered table of OTTL rules.

status:
  class: connector
  disable_codecov_badge: true
  stability:
    alpha: [metrics_to_metrics, logs_to_logs, traces_to_traces]
    development: [profiles_to_profiles]

# For a connector of profiles, mdatagen writes lifecycle tests that lack their imports. The other tests start and stop each signal.
tests:
  skip_lifecycle: true
  skip_shutdown: true

attributes:
  action:
    description: What became of the items. A rule with dry_run counts them and leaves them to later rules.
    type: string
    enum: [route, drop, dry_run]
  connector:
    description: The ID of the component.
    type: string
  otel.signal:
    description: The signal of the table.
    type: string
    enum: [metrics, logs, traces, profiles]
  rule:
    description: The name of the rule, or "default" for items that no rule took.
    type: string

telemetry:
  metrics:
    connector_routingfilter_errors:
      enabled: true
      stability: alpha
      description: Conditions that failed, counted once for each item that reached them.
      unit: "{error}"
      attributes: [connector, otel.signal, rule]
      sum:
        value_type: int
        monotonic: true
    connector_routingfilter_items:
      enabled: true
      stability: alpha
      description: Data points, log records, spans or profiles, by the rule that took them.
      unit: "{item}"
      attributes: [connector, otel.signal, rule, action]
      sum:
        value_type: int
        monotonic: true
    connector_routingfilter_span_events:
      enabled: true
      stability: alpha
      description: Span events that a spanevent rule took.
      unit: "{event}"
      attributes: [connector, otel.signal, rule, action]
      sum:
        value_type: int
        monotonic: true
