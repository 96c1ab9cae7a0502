# For the cluster: filter by the agents' rings in one place, and write to Prometheus.
# For the OpenTelemetry Operator. docs/kubernetes.md has the steps.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: gateway
  namespace: bulkhead
spec:
  mode: statefulset
  replicas: 2
  # Built from examples/docker/Dockerfile. Put your registry before the name, here and in the sidecar.
  image: otelcol-bulkhead:0.1.0
  # A new Operator would rewrite the config for its own Collector release, which is not this image's.
  upgradeStrategy: none
  args:
    # Without it, a 429 from Prometheus reaches the agent as a permanent error, and the agent drops the scrape.
    feature-gates: exporter.prometheusremotewritexporter.RetryOn429
  env:
    - name: POD_IP
      valueFrom:
        fieldRef: {fieldPath: status.podIP}
    - {name: REMOTE_WRITE_URL, value: "http://prometheus.monitoring.svc:9090/api/v1/write"}
    # Just under the point at which memory_limiter refuses data. The Operator would set the whole limit.
    - {name: GOMEMLIMIT, value: 680MiB}
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 1Gi}

  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    # Makes the claimed volume writable.
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

  additionalContainers:
    # Serves the memory report to kubectl port-forward, also while the collector is down.
    - name: profiles
      image: otelcol-bulkhead:0.1.0
      command: [/usr/local/bin/bulkhead, profiles, serve, /var/lib/otelcol/profiles]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: state, mountPath: /var/lib/otelcol, readOnly: true}

  volumeMounts:
    - {name: state, mountPath: /var/lib/otelcol}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        # selfprofiler keeps at most 256 MiB.
        resources:
          requests: {storage: 1Gi}

  serviceAccount: gateway
  # The Operator makes three probes of health_check. A kill by these two would cut short the evidence of a stall, so they wait 11 days.
  livenessProbe:
    failureThreshold: 100000
  startupProbe:
    failureThreshold: 100000

  config:
    extensions:
      # After an outage, every agent sends its backlog at once.
      admission: {}
      health_check:
        endpoint: "[${env:POD_IP}]:13133"
      selfprofiler:
        directory: /var/lib/otelcol/profiles

    receivers:
      otlp:
        protocols:
          grpc:
            endpoint: "[${env:POD_IP}]:4317"
            middlewares: [{id: admission}]

    processors:
      memory_limiter: {check_interval: 1s, limit_mib: 850, spike_limit_mib: 150}
      routingfilter:
        metrics:
          rules:
            # No rule drops CPU, memory or disk I/O, so that their sums stay those of the node.
            - name: idle-detail
              action: drop
              conditions:
                - resource.attributes["ring"] >= 4 and metric.name == "process.memory.virtual"

    exporters:
      prometheus_remote_write:
        http:
          endpoint: ${env:REMOTE_WRITE_URL}
        # Without these labels all processes collapse into one series.
        resource_constant_labels:
          included: [host.name, service.name, process.pid, process.executable.name, bulkhead.rollup]
        target_info: {enabled: false}
        # With no batch, queue or retry here, an agent holds each scrape until Prometheus has it.
        # So a killed gateway loses nothing, and a node's samples stay in order whichever pod takes them.
        remote_write_queue: {enabled: false}
        retry_on_failure: {enabled: false}

    service:
      extensions: [admission, health_check, selfprofiler]
      pipelines:
        metrics:
          receivers: [otlp]
          processors: [memory_limiter, routingfilter]
          exporters: [prometheus_remote_write]
      telemetry:
        metrics:
          readers:
            - pull:
                exporter:
                  prometheus:
                    host: ${env:POD_IP}
                    port: 8888
---
# The Operator has no field that keeps the API's token out of the pod.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gateway
  namespace: bulkhead
automountServiceAccountToken: false
