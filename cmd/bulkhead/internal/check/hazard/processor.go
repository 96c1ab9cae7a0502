// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"fmt"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

func chainedFilters(c collector) []Finding {
	var findings []Finding
	for _, p := range c.pipelines {
		ids := p.processors.Children
		for start := 0; start < len(ids); start++ {
			end := start
			for end < len(ids) && packageOf(suspect.Processor, ids[end].Text) == "filterprocessor" {
				end++
			}
			if end-start > 1 {
				findings = append(findings, Finding{
					Level:    Upgrade,
					Line:     ids[start].Line,
					Instance: p.id,
					Reason:   fmt.Sprintf("%d filters in a row each walk all the data: %s.", end-start, strings.Join(p.processors.Written()[start:end], ", ")),
					Fix:      Fix{Text: "Run `bulkhead filter migrate` on this file. It prints it with one routingfilter in their place, which passes the same data, and tells if a filter must stay."},
				})
			}
			start = end
		}
	}
	return findings
}

func batchedProfiles(c collector) []Finding {
	var findings []Finding
	for _, p := range c.pipelines {
		at := p.indexOf(suspect.Batch.Name)
		if p.signal() != "profiles" || at < 0 {
			continue
		}
		var others []string
		for _, id := range p.processors.Children {
			if packageOf(suspect.Processor, id.Text) != suspect.Batch.Name {
				others = append(others, id.Raw)
			}
		}
		findings = append(findings, Finding{
			Line:     p.processors.Children[at].Line,
			Instance: p.id,
			Reason:   p.processors.Children[at].Text + " does not take profiles, so the collector does not start.",
			Fix:      Fix{Text: "Take it out of this pipeline.", Config: p.withProcessors(others)},
		})
	}
	return findings
}
