#!/usr/bin/env bash
# Sets the version everywhere, commits that, and tags each released module. It pushes nothing.
# Usage: release.sh VERSION MODULE_FOLDER...
set -euo pipefail

root=github.com/bulkhead-otel/bulkhead
cli=cmd/bulkhead
version=$1
shift

fail() {
	echo "release: $*" >&2
	exit 1
}

# From v2 on, Go wants the major version in each module's path.
[[ $version =~ ^v[01]\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?$ ]] ||
	fail "VERSION must look like v0.2.0 or v1.0.0-rc.1, not '$version'"
[[ -z $(git status --porcelain) ]] || fail "commit or stash your changes first"
taken=$(git tag --list "$version" "*/$version")
[[ -z $taken ]] || fail "$version is tagged already:" $taken

old='v[0-9]+\.[0-9]+\.[0-9]+[-0-9A-Za-z.]*'
git grep -lz -F "$root/" -- '*go.mod' '*.yaml' '*.md' |
	xargs -0 perl -pi -e "s{(\Q$root\E/[a-z0-9/]+[ \@])$old}{\${1}$version}g"
perl -pi -e "s{^(\s+version: )$old}{\${1}$version}" versions.yaml
perl -pi -e "s{^(\s+version: ).*}{\${1}${version#v}}" cmd/otelcol-bulkhead/builder-config.yaml
perl -pi -e "s{^(const version = \")$old}{\${1}$version}" $cli/main.go
# The image's tag follows its name, or in Helm values stands on the next line.
git grep -lz -F otelcol-bulkhead -- examples docs |
	xargs -0 perl -0pi -e "s{(otelcol-bulkhead(?::|\n +tag: ))${old#v}}{\${1}${version#v}}g"
git diff --quiet || git commit --quiet --all --message "Release $version"

# "go install" refuses a module with replace lines, so the CLI's tag is on a side commit without them.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp $cli/go.mod "$scratch/go.mod"
for module in "$@"; do
	go mod edit -dropreplace "$root/$module" "$scratch/go.mod"
done
tree=$(
	export GIT_INDEX_FILE=$scratch/index
	git read-tree HEAD
	git update-index --cacheinfo "100644,$(git hash-object -w "$scratch/go.mod"),$cli/go.mod"
	git write-tree
)
installable=$(git commit-tree "$tree" -p HEAD -m "Make $cli $version installable")

git tag --annotate --message "$version" "$version"
for module in "$@"; do
	commit=HEAD
	[[ $module != "$cli" ]] || commit=$installable
	git tag --annotate --message "$module $version" "$module/$version" "$commit"
done
echo "Tagged $version. Publish it with: git push --atomic origin HEAD --tags"
