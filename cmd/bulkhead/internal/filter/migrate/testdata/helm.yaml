mode: deployment
service:
  type: ClusterIP
noise: &noise
  - log.severity_number < SEVERITY_NUMBER_INFO
config:
  processors:
    filter/debug:
      log_conditions: *noise
  service:
    pipelines:
      logs:
        processors: [memory_limiter, filter/debug, batch]
replicaCount: 2
