# On each node: scrape its processes, give them rings, and send them to the gateway.
# For the OpenTelemetry Operator. docs/kubernetes.md has the steps.
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata:
  name: agent
  namespace: bulkhead
spec:
  mode: daemonset
  # Built from examples/docker/Dockerfile. Put your registry before the name.
  image: otelcol-bulkhead:0.1.0
  # A new Operator would rewrite the config for its own Collector release, which is not this image's.
  upgradeStrategy: none
  env:
    - name: NODE_NAME
      valueFrom:
        fieldRef: {fieldPath: spec.nodeName}
    - name: POD_IP
      valueFrom:
        fieldRef: {fieldPath: status.podIP}
    # Just under the point at which memory_limiter refuses data. The Operator would set the whole limit.
    - {name: GOMEMLIMIT, value: 160MiB}
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 256Mi}

  # In the node's PID namespace, the receiver can skip sleeping processes by their CPU clocks.
  hostPID: true
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  podSecurityContext:
    # A container's added capabilities take effect only for root.
    runAsUser: 0
    runAsGroup: 0
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    # For the disk I/O, descriptors and executables of the node's processes. They let the collector
    # read any process, so docs/deploy.md also tells how to do without them.
    capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_OVERRIDE]}
    # The default profile denies those reads outside the container. This field needs Kubernetes 1.30.
    appArmorProfile: {type: Unconfined}

  volumeMounts:
    - {name: state, mountPath: /var/lib/otelcol}
    - {name: tmp, mountPath: /tmp}
    - {name: proc, mountPath: /hostfs/proc, readOnly: true}
    - {name: passwd, mountPath: /hostfs/etc/passwd, readOnly: true}
  volumes:
    # An emptyDir would outlive an OOM kill too, but not a rollout or an eviction.
    - name: state
      hostPath: {path: /var/lib/otelcol-bulkhead, type: DirectoryOrCreate}
    - name: tmp
      emptyDir: {}
    - name: proc
      hostPath: {path: /proc, type: Directory}
    # For owners' names. Without it, an owner is a number.
    - name: passwd
      hostPath: {path: /etc/passwd, type: File}

  serviceAccount: agent
  # The Operator makes three probes of health_check. A kill by these two would cut short the evidence of a stall, so they wait 11 days.
  livenessProbe:
    failureThreshold: 100000
  startupProbe:
    failureThreshold: 100000

  config:
    extensions:
      health_check:
        endpoint: "[${env:POD_IP}]:13133"
      selfprofiler:
        directory: /var/lib/otelcol/profiles
        # kubectl port-forward reaches the pod's localhost. Other pods do not.
        http: {endpoint: "localhost:1778"}

    receivers:
      cappedprocess:
        collection_interval: 15s
        # Younger processes are summed, as short series overstate CPU in rate().
        scrape_process_delay: 2m
        root_path: /hostfs
        # Rollups are by service: a script, a module or a JAR, where the executable would be python3 or java.
        group_by: [service.name]
        # Mark what must always run, so that BulkheadServiceDown can fire. "bulkhead processes" shows the names.
        # services:
        #   - {name: kubelet, executable: kubelet, expected: true}
        rank_by: [cpu, memory, disk, open_files, growth]
        # A pool of workers must leave seats for the other services.
        max_processes_per_group: 5
        # The dashboard and the alerts for services read these. OOM kills would need the node's cgroup namespace.
        metrics:
          bulkhead.group.cpu.time: {enabled: true}
          bulkhead.group.storage.io: {enabled: true}
          bulkhead.group.processes: {enabled: true}
          bulkhead.group.expected: {enabled: true}
          bulkhead.group.starts: {enabled: true}
          bulkhead.group.exits: {enabled: true}
          bulkhead.group.restarts: {enabled: true}
          bulkhead.group.open_files.utilization: {enabled: true}
          bulkhead.process.storage.io: {enabled: true}
          process.open_file_descriptors: {enabled: true}

    processors:
      memory_limiter: {check_interval: 1s, limit_mib: 200, spike_limit_mib: 32}
      # Rings are kept by host. The pod's name would change with each rollout.
      resource:
        attributes:
          - {key: host.name, value: "${env:NODE_NAME}", action: upsert}
      ringclassifier:
        state:
          path: /var/lib/otelcol/rings.db
        metrics:
          disk: bulkhead.process.storage.io
        # Below ring 1, a process passes one scrape in two minutes, and any in which its CPU or memory has changed.
        # A longer interval would break Prometheus's five-minute rates.
        rings:
          ring_2: {interval: 2m, pass_changes: true}
          ring_3: {interval: 2m, pass_changes: true}
          ring_4: {interval: 2m, pass_changes: true}
          ring_5: {interval: 2m, pass_changes: true}

    exporters:
      otlp_grpc:
        # The Operator adds "-collector" to the name of the gateway's Service.
        endpoint: gateway-collector.bulkhead.svc:4317
        tls: {insecure: true}
        # Half an hour of scrapes, sent in order.
        sending_queue: {queue_size: 120, num_consumers: 1}
        retry_on_failure: {max_elapsed_time: 30m}

    service:
      extensions: [health_check, selfprofiler]
      pipelines:
        metrics:
          receivers: [cappedprocess]
          processors: [memory_limiter, resource, ringclassifier]
          exporters: [otlp_grpc]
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
  name: agent
  namespace: bulkhead
automountServiceAccountToken: false
