apiVersion: v1
kind: Namespace
metadata: {name: telemetry}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: collector  # also in the Deployment
data:
  config.yaml: |
    processors:
      # Probes come every second.
      filter/health:
        trace_conditions:
          - span.name == "GET /healthz"
    service:
      pipelines:
        traces:
          processors:
            - filter/health

  notes.txt: |
    filter/health is for the load balancer.
---
apiVersion: v1
kind: Service
