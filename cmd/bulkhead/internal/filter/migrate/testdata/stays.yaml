processors:
  filter/expr:
    metrics:
      exclude: {match_type: expr, expressions: ['MetricName == "x"']}
  filter/typed:
    metrics:
      include:
        match_type: strict
        resource_attributes: [{key: env, value: "${env:ENV}"}]
  filter/status:
    metrics:
      exclude:
        match_type: regexp
        resource_attributes: [{key: code, value: 5..}]
  filter/hidden:
    metric_conditions: ["${env:CONDITION}"]
  filter/included: ${file:filter.yaml}
  filter/typo:
    metrics: {datapoints: ['value_int == 0']}
  filter/broken:
    metric_conditions: ['metric.name == "a" && metric.unit == "s"']
  filter/mixed:
    metric_conditions: ['metric.name == "a"']
    metrics: {metric: ['name == "b"']}
  filter/unused:
    log_conditions: ['log.body == "x"']
  filter/half:
    metric_conditions: ['metric.name == "a"']
    log_conditions: ['log.body == "x"']
service:
  pipelines:
    metrics:
      processors:
        [filter/expr, filter/typed, filter/status, filter/hidden, filter/included,
         filter/half, filter/typo, filter/broken, filter/mixed, filter/elsewhere]
