processors:
    routingfilter/metrics:
        metrics: {default: keep}
    filter:
        metrics: {datapoint: ['attributes["a"] == 1']}
    filter/children:
        metrics: {metric: ['HasAttrKeyOnDatapoint("a")']}
    filter/default:
        metrics: {metric: 'name == "x"'}
    filter/events:
        error_mode: propagate
        traces: {spanevent: ['Len(attributes["a"]) > 1']}
    filter/spans:
        trace_conditions: ['spanevent.name == "x"', 'span.name == "x"']
    batch: {}
service:
    pipelines:
        metrics:
            processors: [filter, filter/children, batch, filter/default]
        metrics/shared:
            processors: [
                filter/default,  # shared
            ]
        traces:
            processors:
            - filter/events
            - filter/spans
        logs:
            processors: [batch, filter/spans]
