#!/usr/bin/env bash
# Writes dist/: both binaries for each platform, a deb and an rpm for each Linux one, the source, and their checksums.
# Usage: dist.sh OS/ARCH...   (make puts OCB and nfpm on PATH)
set -euo pipefail

if [[ -n $(git status --porcelain) ]]; then
	echo "dist: commit or stash your changes first, so that the binaries match the source archive" >&2
	exit 1
fi
version=$(sed -n 's/^ *version: //p' versions.yaml)
rm -rf dist _build/dist
mkdir -p dist _build/dist

for platform in "$@"; do
	echo "Building $platform. The first build for a platform takes minutes."
	export GOOS=${platform%/*} GOARCH=${platform#*/}
	exe=$(go env GOEXE)
	name=bulkhead_${version}_${GOOS}_$GOARCH
	stage=$PWD/_build/dist/$name
	mkdir "$stage"
	builder --config cmd/otelcol-bulkhead/builder-config.yaml
	mv "_build/otelcol-bulkhead/otelcol-bulkhead$exe" "$stage"
	go build -C cmd/bulkhead -ldflags '-s -w' -o "$stage/bulkhead$exe" .
	git archive HEAD LICENSE docs examples '*.md' | tar -x -C "$stage"
	tar -czf "dist/$name.tar.gz" -C _build/dist "$name"
	if [[ $GOOS == linux ]]; then
		packaging/build.sh "$stage" "$version" "$GOARCH" "dist/$name"
	fi
done

git archive --prefix "bulkhead_${version}_source/" --output "dist/bulkhead_${version}_source.tar.gz" HEAD
cd dist
shasum -a 256 ./bulkhead_* >SHA256SUMS
ls -1
