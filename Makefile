# go.work would hide a broken go.mod, and one set of flags lets every build share one cache.
export GOWORK := off
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath
# Property tests try the same cases each time. RAPID_SEED=0 tries new ones.
export RAPID_SEED ?= 1

TOOLS ?= $(CURDIR)/.tools
BUILDER_CONFIG ?= cmd/otelcol-bulkhead/builder-config.yaml
# The newest release that the components are tested with.
COLLECTOR := v0.166.0
# The longest that one folder of drills may take.
TIMEOUT := 3h
export PATH := $(TOOLS):$(PATH)

RELEASED := $(patsubst %/go.mod,%,$(filter-out _build/% internal/e2e/% internal/tools/%,$(wildcard */*/go.mod)))
MODULES ?= $(RELEASED) internal/e2e internal/e2e/collectors/leakextension internal/tools
SOURCES := $(shell find $(RELEASED) -type f -not -name '*_test.go' -not -name '*.md' -not -path '*/testdata/*')
PLATFORMS := linux/amd64 linux/arm64 darwin/arm64 windows/amd64

# STRICT=1 runs tests as CI does: a skip fails unless it is in .ci/allowed-skips. It needs jq.
ifeq ($(STRICT),1)
GO_TEST := $(CURDIR)/.ci/go-test
test-unit test-e2e try-collector: $(TOOLS)/gotestsum
else
GO_TEST := go test
endif

# $(call each,MODULES,COMMAND) runs the command in each module, and stops at the first failure.
each = @set -e; for m in $(1); do echo "== $$m"; (cd $$m && $(2)); done
# $(call e2e,FLAGS) runs one package at a time, as each measures or loads the whole host.
e2e = cd internal/e2e && $(GO_TEST) -p 1 -count 1 $(1) ./$(ONLY)...

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.NOTPARALLEL:
.PHONY: build run test test-unit test-e2e try-collector bench drill drill-oom-kill drill-packages demo-oom soak \
	generate check-generated lint vet tidy check-tidy check-versions check-api cross release dist clean

build: bin/otelcol-bulkhead bin/bulkhead

run: bin/otelcol-bulkhead
	@echo "Process metrics:  http://localhost:8889/metrics"
	@echo "Own telemetry:    http://localhost:8888/metrics"
	@echo "Memory report:    http://localhost:1778/"
	@echo "State:            $(CURDIR)/.state"
	@echo "Ctrl-C stops the collector."
	@BULKHEAD_HOST="$$(uname -n)" bin/otelcol-bulkhead --config examples/host.yaml

test: test-unit test-e2e

# RACE=1 adds the race detector, which needs a C compiler.
test-unit:
	$(call each,$(filter-out internal/e2e%,$(MODULES)),$(if $(filter 1,$(RACE)),CGO_ENABLED=1 $(GO_TEST) -race,$(GO_TEST)) ./...)

test-e2e: build
	$(call e2e,)

# COLLECTOR=oldest tries each component at the release that its go.mod requires.
try-collector: bin/bulkhead
	@GO_TEST='$(GO_TEST)' scripts/try-collector.sh '$(COLLECTOR)'

bench: build
	$(call e2e,-v -timeout 2h -run '^$$' -bench '^BenchmarkPeer$(NAME)' -benchtime 1x)

drill: build $(TOOLS)/gotestsum
	$(call e2e,-v -timeout $(TIMEOUT) -tags drill -run '^TestDrill$(NAME)')

drill-oom-kill: build
	$(call e2e,-v -timeout 30m -tags drill -run '^TestKernelOOMKill')

drill-packages: ONLY = packages/
drill-packages: build $(TOOLS)/nfpm _build/debian/disk
	$(call e2e,-v -timeout 1h -tags drill -run '^TestDebianGuest$(NAME)')

_build/debian/disk: $(wildcard internal/e2e/packages/testdata/debian/*)
	internal/e2e/packages/testdata/debian/make-disk $(@D)

demo-oom: build
	@cd internal/e2e && go run ./demo

soak: build
	$(call e2e,-v -timeout 1h -tags drill -run '^TestSoak$(NAME)')

bin/bulkhead: $(SOURCES)
	@echo "Building $@"
	@cd cmd/bulkhead && go build -o $(CURDIR)/$@ . && touch $(CURDIR)/$@

# $(call ocb,BUILDER,CONFIG) builds $@. The config's name and output_path must match it.
define ocb
	@echo "Building $@ with OCB. The first build takes minutes; later ones take seconds."
	@mkdir -p _build bin
	@$(1) --config $(2) 2>_build/$(@F).log || { cat _build/$(@F).log; exit 1; }
	@cp _build/$(@F)/$(@F) $@.new && mv $@.new $@
endef

bin/otelcol-bulkhead: $(BUILDER_CONFIG) $(SOURCES) | $(TOOLS)/builder
	$(call ocb,$(TOOLS)/builder,$<)

# Collectors for tests alone. One at another Collector release names its OCB in a "# builder: vX" line.
builder_of = $(or $(shell sed -n 's|^\# builder: |go run go.opentelemetry.io/collector/cmd/builder@|p' $(1)),$(TOOLS)/builder)
bin/otelcol-%: internal/e2e/collectors/%.yaml $(SOURCES) $(wildcard internal/e2e/collectors/*/*.go) | $(TOOLS)/builder
	$(call ocb,$(call builder_of,$<),$<)

TOOL_builder := go.opentelemetry.io/collector/cmd/builder
TOOL_mdatagen := go.opentelemetry.io/collector/cmd/mdatagen
TOOL_multimod := go.opentelemetry.io/build-tools/multimod
TOOL_golangci-lint := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
TOOL_gotestsum := gotest.tools/gotestsum
TOOL_benchstat := golang.org/x/perf/cmd/benchstat
$(CURDIR)/.tools/%: internal/tools/go.mod
	@echo "Building the tool $*"
	@cd internal/tools && GOOS= GOARCH= go build -o $@ $(TOOL_$*) && touch $@

# nfpm is pinned here, as in internal/tools it would raise the dependencies of the other tools.
NFPM := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
$(CURDIR)/.tools/nfpm: Makefile
	@echo "Building the tool nfpm"
	@GOOS= GOARCH= GOBIN=$(@D) go install $(NFPM) && touch $@

generate: $(TOOLS)/mdatagen
	$(call each,$(patsubst %/metadata.yaml,%,$(wildcard $(MODULES:=/metadata.yaml))),$(CURDIR)/scripts/generate.sh)

check-generated: generate
	@test -z "$$(git status --porcelain)" || { git status --short; echo "Run 'make generate' and commit the result."; exit 1; }

lint: $(TOOLS)/golangci-lint
	$(call each,$(MODULES),$(TOOLS)/golangci-lint run --config $(CURDIR)/.golangci.yml ./...)
	@.ci/check-headers $(MODULES)

vet:
	$(call each,$(MODULES),go vet -tags drill ./...)

# A module is tidied after those that it requires.
SHARED = $(filter internal/%,$(filter $(RELEASED),$(MODULES)))
tidy:
	$(call each,$(SHARED) $(filter-out $(SHARED),$(MODULES)),go mod tidy)

check-tidy:
	$(call each,$(MODULES),go mod tidy -diff)

check-versions: $(TOOLS)/multimod
	$(TOOLS)/multimod verify

check-api:
	@set -e; released=$$(mktemp -d); trap 'rm -rf $$released' EXIT; \
	git archive $$(cat .ci/released-commit) | tar -x -C $$released; \
	go -C internal/tools run ./apicheck $$released $(CURDIR)

cross:
	$(call each,$(filter-out internal/tools,$(MODULES)),for p in $(PLATFORMS); do GOOS=$${p%/*} GOARCH=$${p#*/} go build ./... || exit; done)

release: check-versions
	@scripts/release.sh '$(VERSION)' $(RELEASED)

dist: $(TOOLS)/builder $(TOOLS)/nfpm
	@scripts/dist.sh $(PLATFORMS)

clean:
	rm -rf bin _build dist
