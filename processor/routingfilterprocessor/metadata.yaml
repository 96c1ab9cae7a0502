display_name: Routing Filter Processor
type: routingfilter
github_project: bulkhead-otel/bulkhead

description: Keeps or drops each item by the first rule that matches it, from one ordered table of OTTL rules.

status:
  class: processor
  disable_codecov_badge: true
  stability:
    alpha: [metrics, logs, traces]
    development: [profiles]

tests:
  config:

attributes:
  action:
    description: What became of the items. A rule with dry_run counts them and leaves them to later rules.
    type: string
    enum: [keep, drop, dry_run]
  otel.signal:
    description: The signal of the table.
    type: string
    enum: [metrics, logs, traces, profiles]
  processor:
    description: The ID of the component.
    type: string
  rule:
    description: The name of the rule, or "default" for items that no rule took.
    type: string

telemetry:
  metrics:
    processor_routingfilter_errors:
      enabled: true
      stability: alpha
      description: Conditions that failed, counted once for each item that reached them.
      unit: "{error}"
      attributes: [processor, otel.signal, rule]
      sum:
        value_type: int
        monotonic: true
    processor_routingfilter_items:
      enabled: true
      stability: alpha
      description: Data points, log records, spans or profiles, by the rule that took them.
      unit: "{item}"
      attributes: [processor, otel.signal, rule, action]
      sum:
        value_type: int
        monotonic: true
    processor_routingfilter_span_events:
      enabled: true
      stability: alpha
      description: Span events that a spanevent rule took.
      unit: "{event}"
      attributes: [processor, otel.signal, rule, action]
      sum:
        value_type: int
        monotonic: true
