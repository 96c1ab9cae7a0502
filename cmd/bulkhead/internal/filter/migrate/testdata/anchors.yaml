processors:
  transform:
    log_statements:
      - conditions: &probes ['log.attributes["probe"] == true']
        statements: ['set(log.severity_text, "DEBUG")']
  filter/base: &base
    error_mode: silent
    log_conditions: *probes
    trace_conditions:
      - &health 'resource.attributes["service.name"] == "health"'
  filter/copy:
    <<: *base
    log_conditions: [*health]
  filter/lender:
    logs:
      log_record: &debug [severity_number < 9]
  transform/borrower:
    log_statements:
      - {context: log, conditions: *debug, statements: ['set(body, "")']}
service:
  pipelines:
    logs: &pipeline
      receivers: [otlp]
      processors: &chain [filter/base, filter/copy]
      exporters: [nop]
    traces: *pipeline
    logs/other:
      <<: *pipeline
      processors: [transform, filter/lender, transform/borrower]
    logs/same: {receivers: [otlp], processors: *chain, exporters: [nop]}
