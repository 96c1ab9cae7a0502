# For the cluster: filter by the agents' rings in one place, and write to Prometheus.
# Values for the opentelemetry-collector chart. docs/kubernetes.md has the steps.
mode: statefulset
replicaCount: 2
nameOverride: bulkhead-gateway
# The name of the Service that the agents send to.
fullnameOverride: gateway

# Built from examples/docker/Dockerfile. Put your registry before the name, here and in the sidecar.
# Leave command.name empty, so that the image's entry point runs.
image:
  repository: otelcol-bulkhead
  tag: 0.1.0
command:
  extraArgs:
    # Without it, a 429 from Prometheus reaches the agent as a permanent error, and the agent drops the scrape.
    - --feature-gates=exporter.prometheusremotewritexporter.RetryOn429

# The chart's own GOMEMLIMIT, 80% of the limit, lies above the point at which memory_limiter refuses data.
useGOMEMLIMIT: false
extraEnvs:
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  - {name: REMOTE_WRITE_URL, value: "http://prometheus.monitoring.svc:9090/api/v1/write"}
  # Just under the point at which memory_limiter refuses data.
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

extraContainers:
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

extraVolumeMounts:
  - {name: state, mountPath: /var/lib/otelcol}
statefulset:
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        # selfprofiler keeps at most 256 MiB.
        resources:
          requests: {storage: 1Gi}

serviceAccount:
  automountServiceAccountToken: false
# The chart always sets a liveness probe, whose kill would cut short the evidence of a stall. This one waits 11 days.
livenessProbe:
  failureThreshold: 100000
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8888"
# The chart opens the ports of its default config.
ports:
  metrics: {enabled: true}
  otlp: {enabled: true}
  otlp-http: {enabled: false}
  jaeger-compact: {enabled: false}
  jaeger-thrift: {enabled: false}
  jaeger-grpc: {enabled: false}
  zipkin: {enabled: false}
extraManifests:
  # Resolves to the address of each pod, for an exporter that balances by host.
  - apiVersion: v1
    kind: Service
    metadata:
      name: gateway-pods
      namespace: "{{ .Release.Namespace }}"
    spec:
      clusterIP: None
      selector:
        app.kubernetes.io/name: bulkhead-gateway
      ports:
        - {name: otlp-grpc, port: 4317, appProtocol: grpc}

# The chart would merge "config" with its default one, whose receivers the image lacks. It takes this key as it is.
alternateConfig:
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
