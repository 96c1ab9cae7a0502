# The deb and the rpm. build.sh gathers the files that this names in one folder, and runs nfpm there.
name: otelcol-bulkhead
arch: ${GOARCH}
version: ${VERSION}
section: admin
maintainer: The Bulkhead Authors
license: Apache-2.0
description: |-
  OpenTelemetry Collector with the Bulkhead components
  A node agent that sends capped process metrics to Prometheus, and keeps the
  evidence of its own OOM kills. It comes with the bulkhead command.
# For a backend behind https.
recommends: [ca-certificates]

contents:
  - {src: otelcol-bulkhead, dst: /usr/bin/otelcol-bulkhead, file_info: {mode: 0755}}
  - {src: bulkhead, dst: /usr/bin/bulkhead, file_info: {mode: 0755}}
  - {src: otelcol-bulkhead.service, dst: /usr/lib/systemd/system/otelcol-bulkhead.service, file_info: {mode: 0644}}
  - {dst: /etc/otelcol-bulkhead, type: dir, file_info: {mode: 0755}}
  - {src: agent.yaml, dst: /etc/otelcol-bulkhead/config.yaml, type: config|noreplace, file_info: {mode: 0644}}
  # It may hold a password. systemd reads it as root.
  - {src: environment, dst: /etc/otelcol-bulkhead/environment, type: config|noreplace, file_info: {mode: 0600}}
  - {src: LICENSE, dst: /usr/share/doc/otelcol-bulkhead/copyright, packager: deb, file_info: {mode: 0644}}
  - {dst: /usr/share/licenses/otelcol-bulkhead, type: dir, packager: rpm, file_info: {mode: 0755}}
  - {src: LICENSE, dst: /usr/share/licenses/otelcol-bulkhead/LICENSE, type: license, packager: rpm, file_info: {mode: 0644}}

overrides:
  deb:
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    depends: [/bin/sh]
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}

rpm:
  # The default is the name of the machine that builds it.
  buildhost: localhost
