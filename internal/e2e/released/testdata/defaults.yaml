# Each released component, with only the keys that it cannot do without.
extensions:
  selfprofiler: {directory: profiles}
  selfprofiler/http: {directory: other-profiles, http: {}}
receivers:
  cappedprocess:
  selfprofiler: {directory: profiles}
processors:
  ringclassifier: {state: {path: rings.db}}
  routingfilter:
connectors:
  routingfilter/route:
exporters:
  nop:
service:
  pipelines:
    metrics: {receivers: [cappedprocess], exporters: [nop]}
