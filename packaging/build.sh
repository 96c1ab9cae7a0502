#!/usr/bin/env bash
# Writes OUTPUT.deb and OUTPUT.rpm from the two Linux binaries in a folder.
# Usage: build.sh FOLDER VERSION GOARCH OUTPUT   (make puts nfpm on PATH)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
export VERSION=$2 GOARCH=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp "$1/otelcol-bulkhead" "$1/bulkhead" "$work"
cp -R "$root"/{LICENSE,examples/agent.yaml,examples/systemd/environment,packaging/{nfpm.yaml,deb,rpm}} "$work"
# The example is for an install by hand, in a folder that packages must leave alone.
sed 's|/usr/local/bin/|/usr/bin/|g' "$root/examples/systemd/otelcol-bulkhead.service" >"$work/otelcol-bulkhead.service"
for format in deb rpm; do
	(cd "$work" && nfpm package --target "package.$format" >/dev/null)
	mv "$work/package.$format" "$4.$format"
done
