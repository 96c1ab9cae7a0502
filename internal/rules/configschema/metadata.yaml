# The keys that the routingfilter processor and connector share. Their metadata.yaml files refer to these.
exported_configs:
  error_mode:
    description: What a condition that fails does.
    type: string
    enum: [ignore, silent, propagate]
  count_bytes:
    description: Also count the bytes that each rule takes.
    type: bool
    default: false
  reload_interval:
    description: How often each rules_file is read, at least 1ms. Without it, every 500ms.
    type: duration
  rules_file:
    description: A YAML file that holds the list, in place of rules. It is watched for changes.
    type: string
  # Each component adds its own actions.
  rule:
    properties:
      name:
        description: Unique in its table, and not "default". It labels the rule's counters.
        type: string
        minLength: 1
        maxLength: 256
      conditions:
        description: OTTL conditions, of which any one must hold. "true" matches everything.
        type: slice
        values: {type: string}
        minItems: 1
      context:
        description: An OTTL context of the table's signal, to write bare paths. Without it, each condition's is inferred.
        type: string
        enum: [resource, scope, metric, datapoint, log, span, spanevent, profile]
      dry_run:
        description: Count what the rule matches, and go on to the next rule.
        type: bool
        default: false
      error_mode:
        $ref: error_mode
        description: What a condition of this rule that fails does. Without it, the component's error_mode holds.
      sample:
        description: The settings of a rule whose action is sample. It is for logs and traces.
        properties:
          percent:
            description: The share to keep.
            type: float64
            minimum: 0
            maximum: 100
          mode:
            description: Whether the percentage is of what there was before any sampling (equalizing, which holds without this key), or of what arrives.
            type: string
            enum: [equalizing, proportional]
        required: [percent]
      limit:
        description: The settings of a rule whose action is limit. It is not for metrics.
        properties:
          per_second:
            description: How many items each key may send in the long run.
            type: float64
            exclusiveMinimum: 0
            maximum: 1000000000
          burst:
            description: How many items a key may send at once. Without it, those of one second.
            type: int
            minimum: 0
            maximum: 1000000000
          by:
            description: OTTL expressions whose values form an item's key. With none, all items have one key.
            type: slice
            values: {type: string}
            maxItems: 8
          max_keys:
            description: How many keys have a rate of their own. Without it, 1,000.
            type: int
            minimum: 0
            maximum: 100000
        required: [per_second]
