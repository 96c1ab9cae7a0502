{
  "processors": {
    "batch": {},
    "filter/a": {"log_conditions": ["log.severity_number < 9"]},
    "filter/b": {
      "logs": {"log_record": ["body == \"é\""]}
    }
  },
  "service": {"pipelines": {"logs": {"processors": ["filter/a", "filter/b", "batch"]}}}
}
