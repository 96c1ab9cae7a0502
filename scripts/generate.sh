#!/usr/bin/env bash
# Runs mdatagen on the component in the current folder.   (make puts mdatagen on PATH)
set -euo pipefail

mdatagen metadata.yaml

# The metrics builder imports two packages that only recent Collector releases have, and would raise a user's build.
# It gets our stand-in for the first, and the one string that it takes from the second.
builder=internal/metadata/generated_metrics.go
if [[ -f $builder ]]; then
	MODULE=$(go list -m) perl -0pi -e '
		s{go.opentelemetry.io/collector/pdata/xpdata/xhash}{$ENV{MODULE}/internal/xhash};
		my ($version) = m{/otel/semconv/v([\d.]+)"};
		s{\tconventions ".*"\n}{};
		s{conventions\.SchemaURL}{"https://opentelemetry.io/schemas/$version"};
	' $builder
	gofmt -w $builder
fi
