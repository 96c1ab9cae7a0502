// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

// pack is the path that each of the pack's modules begins with.
const pack = "github.com/bulkhead-otel/bulkhead/"

// window is what one component asks of a build.
type window struct {
	module   string   // the module's path below pack, which is also its folder in a clone
	section  string   // the list of a builder config that it belongs in
	oldest   release  // the Collector release that its go.mod requires
	internal []string // the pack's other modules that its go.mod requires
}

// newestTested is the last Collector release that the components are tested with.
const newestTested release = 166

// windows is held equal to the go.mod files and to the table in docs/install.md by tests.
var windows = []window{
	{"extension/admissionextension", "extensions", 155, nil},
	{"extension/selfprofilerextension", "extensions", 155, []string{"internal/profilestore"}},
	{"receiver/cappedprocessreceiver", "receivers", 124, nil},
	{"receiver/selfprofilerreceiver", "receivers", 155, []string{"internal/profilestore"}},
	{"processor/ringclassifierprocessor", "processors", 163, []string{"internal/ringstore", "internal/rules"}},
	{"processor/routingfilterprocessor", "processors", 163, []string{"internal/rules"}},
	{"connector/routingfilterconnector", "connectors", 163, []string{"internal/rules"}},
}
