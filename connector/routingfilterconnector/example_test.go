// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector_test

import (
	"fmt"

	"go.opentelemetry.io/collector/pipeline"

	"github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector"
)

func ExampleConfig() {
	var debug, audit routingfilterconnector.Rule
	debug.Name = "debug"
	debug.Action = routingfilterconnector.Drop
	debug.Conditions = []string{`log.severity_text == "DEBUG"`}

	audit.Name = "audit"
	audit.Action = routingfilterconnector.Route
	audit.Conditions = []string{`log.attributes["audit"] == true`}
	audit.Pipelines = []pipeline.ID{pipeline.NewIDWithName(pipeline.SignalLogs, "archive")}

	var cfg routingfilterconnector.Config
	cfg.Logs.Rules = []routingfilterconnector.Rule{debug, audit}
	fmt.Println(cfg.Validate())
	// Output: <nil>
}
