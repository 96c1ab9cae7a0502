// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterprocessor_test

import (
	"fmt"

	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor"
)

func ExampleConfig() {
	var cfg routingfilterprocessor.Config
	cfg.Logs = routingfilterprocessor.Table{
		Default: routingfilterprocessor.Drop,
		Rules: []routingfilterprocessor.Rule{
			{Name: "errors", Action: routingfilterprocessor.Keep, Conditions: []string{`log.severity_text == "ERROR"`}},
		},
	}
	fmt.Println(cfg.Validate())
	// Output: <nil>
}
