display_name: Routing Filter Processor
type: routingfilter
github_project: bulkhead-otel/bulkhead

description: Keeps, drops, samples or limits each item by the first rule that matches it, from one ordered table of OTTL rules.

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
    description: What became of the items. A rule with dry_run counts them and leaves them to later rules. A sample or a limit counts keep and drop.
    type: string
    enum: [keep, drop, dry_run]
  key:
    description: The values of the expressions under limit.by, or "(other keys)" for those that found no place.
    type: string
  otel.signal:
    description: The signal of the table.
    type: string
    enum: [metrics, logs, traces, profiles]
  processor:
    description: The ID of the component.
    type: string
  result:
    description: Whether the new rules are in use.
    type: string
    enum: [success, failure]
  rule:
    description: The name of the rule, or "default" for items that no rule took.
    type: string
  would:
    description: What a sample or limit rule with dry_run would do. Other rules have no such label.
    type: string
    enum: [keep, drop]

telemetry:
  metrics:
    processor_routingfilter_bytes:
      enabled: true
      stability: alpha
      description: Estimated size in OTLP protobuf of the items that each rule took. It needs count_bytes.
      unit: "By"
      attributes: [processor, otel.signal, rule, action, would]
      sum:
        value_type: int
        monotonic: true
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
      attributes: [processor, otel.signal, rule, action, would]
      sum:
        value_type: int
        monotonic: true
    processor_routingfilter_limit_overflow_items:
      enabled: true
      stability: alpha
      description: Items whose key found no place among the max_keys of a limit, and which shared one rate.
      unit: "{item}"
      attributes: [processor, otel.signal, rule]
      sum:
        value_type: int
        monotonic: true
    processor_routingfilter_limited_items:
      enabled: true
      stability: alpha
      description: Items over a limit, for the ten keys of each rule that were cut most in the last minutes.
      unit: "{item}"
      attributes: [processor, otel.signal, rule, key]
      sum:
        value_type: int
        monotonic: true
        async: true
    processor_routingfilter_rules_file_reloads:
      enabled: true
      stability: alpha
      description: New versions of the rules file that were taken or refused.
      unit: "{reload}"
      attributes: [processor, otel.signal, result]
      sum:
        value_type: int
        monotonic: true
    processor_routingfilter_rules_file_stale:
      enabled: true
      stability: alpha
      description: 1 while the rules file is refused and older rules are in use, and otherwise 0.
      unit: "{file}"
      attributes: [processor, otel.signal]
      gauge:
        value_type: int
    processor_routingfilter_span_event_bytes:
      enabled: true
      stability: alpha
      description: Size in OTLP protobuf of the span events that each rule took. It needs count_bytes.
      unit: "By"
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

# This describes the hand-written Config for config.schema.json. internal/e2e/schema holds the two equal.
config:
  properties:
    error_mode:
      $ref: /internal/rules/configschema.error_mode
      default: ignore
    count_bytes:
      $ref: /internal/rules/configschema.count_bytes
    reload_interval:
      $ref: /internal/rules/configschema.reload_interval
    metrics:
      $ref: table
      description: The table for data points.
    logs:
      $ref: table
      description: The table for log records.
    traces:
      $ref: table
      description: The table for spans and span events.
    profiles:
      $ref: table
      description: The table for profiles.

exported_configs:
  table:
    properties:
      default:
        description: The action for items that no rule takes. Without it, they are kept.
        type: string
        enum: [keep, drop]
      rules:
        description: Tried in order. An item takes the first that matches it.
        type: slice
        values:
          $ref: /internal/rules/configschema.rule
          properties:
            action:
              description: What becomes of the items that the rule takes.
              type: string
              enum: [keep, drop, sample, limit]
          required: [name, action, conditions]
      rules_file:
        $ref: /internal/rules/configschema.rules_file
