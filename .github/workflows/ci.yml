name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    # .ci/run installs Debian's packages. On the runner's own Ubuntu, chromium is a snap.
    container:
      image: buildpack-deps:bookworm
      # --init reaps the orphans of killed processes. The services drill mounts /proc in a PID namespace of its own,
      # and gives a collector the two capabilities of the systemd unit.
      options: >-
        --init
        --cap-add SYS_ADMIN --security-opt apparmor=unconfined
        --cap-add SYS_PTRACE --cap-add DAC_READ_SEARCH
    steps:
      - uses: actions/checkout@v5
        with:
          # The checks against the last release build it from the history.
          fetch-depth: 0
          persist-credentials: false
      # The checkout belongs to the runner's user, and the container runs as root.
      - name: Let git use the checkout
        run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      # go.work names the oldest Go that will do. We take the newest patch of that release.
      - name: Read the version of Go
        id: go
        run: sed -n 's/^go \([0-9]*\.[0-9]*\).*/version=\1/p' go.work >>"$GITHUB_OUTPUT"
      - uses: actions/setup-go@v6
        with:
          go-version: ${{ steps.go.outputs.version }}
          check-latest: true
          cache-dependency-path: "*/*/go.sum"
      - run: .ci/run
