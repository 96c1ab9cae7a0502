#!/usr/bin/env bash
# Runs mdatagen on the component in the current folder.   (make puts mdatagen on PATH)
set -euo pipefail

# The schema of a component with metrics refers to that of the Collector's filter module. mdatagen fetches that from
# GitHub, at the release in the component's go.mod, unless it is in .schemas. So we put the tools' own copy there.
root=$(git rev-parse --show-toplevel)
trap 'rm -rf "$root/.schemas"' EXIT
if grep -q '^metrics:' metadata.yaml; then
	filter=go.opentelemetry.io/collector/filter
	go -C "$root/internal/tools" mod download $filter
	cache=$root/.schemas/$(go list -m -f '{{.Version}}' $filter)/filter
	mkdir -p "$cache"
	cp "$(go -C "$root/internal/tools" list -m -f '{{.Dir}}' $filter)/metadata.yaml" "$cache"
fi

mdatagen metadata.yaml

# We want the schema alone. Our hand-written Config types are released Go API, and have their own error messages.
rm generated_config.go generated_config_test.go

# The collector refuses a key that it does not know, but mdatagen has no way to say so in a schema.
perl -pi -e 's{^( *)"properties": \{$}{$1"additionalProperties": false,\n$&}' config.schema.json

# mdatagen has no option to leave out the badges of an issue tracker, and we have none for them to point to.
perl -ni -e 'print unless /^\| Issues +\| \[!/' README.md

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
