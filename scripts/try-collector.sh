#!/usr/bin/env bash
# Builds the pack with the OCB of one Collector release, and runs the components' tests against it.
# Usage: try-collector.sh RELEASE   tests each component that is not too new for that release
#        try-collector.sh oldest    tests each component at the release that its go.mod requires
# make sets GO_TEST, and builds bin/bulkhead.
set -euo pipefail

pack=github.com/bulkhead-otel/bulkhead
core=go.opentelemetry.io/collector
contrib=github.com/open-telemetry/opentelemetry-collector-contrib
# Core's stable modules have numbers of their own: v1.71.0 goes with v0.165.0.
stable_offset=94

# Each component's end-to-end tests, as a folder of internal/e2e and a pattern for their names.
declare -A tests=(
	[extension/admissionextension]="admission ."
	[extension/selfprofilerextension]="selfprofiler ."
	[receiver/cappedprocessreceiver]="cappedprocess ."
	[receiver/selfprofilerreceiver]="postmortem Forwarding|Kill|Checkpoint|Receiver|TheExamples|RefusedProfiles"
	[processor/ringclassifierprocessor]="ringclassifier ."
	[processor/routingfilterprocessor]="routingfilter ."
	[connector/routingfilterconnector]="routingfilter ."
)
# The stock components that those tests need.
stock=("$core"/{receiver/otlpreceiver,processor/{batch,memorylimiter}processor,exporter/{debug,nop,otlphttp}exporter})
# These are added only for the extensions, whose tests are the widest, as not all of them resolve at each release.
stock_for_extensions=("$core"/exporter/otlpexporter "$contrib"/{extension/pprofextension,processor/{filter,resource}processor}
	"$contrib"/{connector/spanmetricsconnector,exporter/prometheusremotewriteexporter})
# These tests run examples that are written for the reference collector.
needs_reference='GatewayExample|AgentExample'
# These tests of the selfprofiler receiver route profiles through the connector.
needs_connector='TheExamples|RefusedProfiles|ThroughAGateway'
# Before v0.157.0, the Collector drops the statuses that an extension reports.
needs_statuses='TestDoorClosesBehindADeadBackendAndOpensAgain/status'

fail() {
	echo "try-collector: $*" >&2
	exit 1
}

# oldest prints the 155 of a module that requires v0.155.0.
oldest() {
	sed -n "s|^\t$core/component/componenttest v0\.\([0-9]*\)\..*|\1|p" "$1/go.mod"
}

# stock_line prints a stock component's line for a builder config. A component moves to v1 when it is declared stable.
stock_line() {
	local module=$1 release=$2 version
	for version in "v0.$release.0" "v1.$((release - stable_offset)).0"; do
		if [[ "$(go list -m -versions "$module") " == *" $version "* ]]; then
			echo "  - gomod: $module $version"
			return
		fi
	done
	fail "$module has no version for v0.$release.0"
}

# builder_config prints a config with the stock components in $needed, and ours in $fitting.
builder_config() {
	local release=$1 out=$2 class module
	echo "dist: {module: $pack/otelcol-leak, name: otelcol-bulkhead, output_path: $out/src}"
	for class in extension receiver processor connector exporter; do
		echo "${class}s:"
		for module in "${needed[@]}"; do
			[[ $module != */$class/* ]] || stock_line "$module" "$release"
		done
		for module in "${fitting[@]}"; do
			[[ $module != *"$class" ]] || echo "  - {gomod: $pack/$module v0.0.0, path: ./$module}"
		done
	done
	echo "replaces:"
	for module in internal/{profilestore,ringstore,rules}; do
		echo "  - $pack/$module => $PWD/$module"
	done
}

# try builds a collector of one release, and tests the components that are named after it.
try() {
	local release=$1 out=$PWD/_build/v0.$1.0 module
	shift
	local needed=("${stock[@]}") fitting=(internal/e2e/collectors/leakextension) skip=$needs_reference
	[[ $* != *extension* ]] || needed+=("${stock_for_extensions[@]}")
	for module in "${!tests[@]}"; do
		(($(oldest "$module") > release)) || fitting+=("$module")
	done
	[[ ${fitting[*]} == *routingfilterconnector* ]] || skip+="|$needs_connector"
	((release >= 157)) || skip+="|$needs_statuses"

	echo "== Collector v0.$release.0: $*"
	rm -rf "$out"
	mkdir -p "$out"
	builder_config "$release" "$out" >"$out/builder-config.yaml"
	go run "$core/cmd/builder@v0.$release.0" --config "$out/builder-config.yaml" 2>"$out/builder.log" ||
		fail "the build failed: $(grep -v 'go: downloading' "$out/builder.log")"
	# Older modules are fine: one that only the pack needs stays at the pack's version, as in a user's build.
	local raised
	raised=$(go version -m "$out/src/otelcol-bulkhead" | awk -F '\t' -v core="$core/" -v release="$release" -v offset=$stable_offset '
		index($3, core) == 1 && split($4, part, ".") && part[2] + (part[1] == "v1" ? offset : 0) > release { print $3, $4 }')
	[[ -z $raised ]] || fail "the build was raised to:"$'\n'"$raised"

	# The tests look for these names in BULKHEAD_BIN.
	ln "$out/src/otelcol-bulkhead" "$out/otelcol-bulkhead"
	ln "$out/src/otelcol-bulkhead" "$out/otelcol-leak"
	ln bin/bulkhead "$out/bulkhead"

	# "make test" runs the unit tests at each module's oldest release. A workspace with the collector gives them this one.
	local newer=()
	for module in "$@"; do
		(($(oldest "$module") == release)) || newer+=("$module")
	done
	if ((${#newer[@]})); then
		# The internal modules that they import are tested too.
		mapfile -t -O "${#newer[@]}" newer < <(grep -ohP "^(require |\t)$pack/\Kinternal/\w+" "${newer[@]/%//go.mod}" | sort -u)
		(cd "$out" && GOWORK=$out/go.work go work init src "${newer[@]/#/$OLDPWD/}")
		GOWORK=$out/go.work $GO_TEST $(printf "$pack/%s/... " "${newer[@]}")
	fi

	local folder names
	for module in "$@"; do
		echo "${tests[$module]}"
	done | sort -u | while read -r folder names; do
		(cd internal/e2e && BULKHEAD_BIN=$out $GO_TEST -count 1 -run "$names" -skip "$skip" "./$folder" </dev/null)
	done
}

# The components to test at each release.
declare -A at=()
for module in "${!tests[@]}"; do
	if [[ $1 == oldest ]]; then
		at[$(oldest "$module")]+=" $module"
	elif [[ ! $1 =~ ^v0\.([1-9][0-9]*)\.0$ ]]; then
		fail "COLLECTOR must look like v0.166.0, not '$1'"
	elif (($(oldest "$module") <= BASH_REMATCH[1])); then
		at[${BASH_REMATCH[1]}]+=" $module"
	fi
done
((${#at[@]})) || fail "$1 is older than each component's go.mod allows"
for release in $(printf '%s\n' "${!at[@]}" | sort -n); do
	try "$release" ${at[$release]}
done
