// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package pipeline

import (
	"fmt"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

const mib = 1 << 20

// madeUpScrape is one synthetic host's scrape, with 8 attributes and 12 points
// in 7 sums for each process. Usage is steady, and spans the default rings.
func madeUpScrape(host, processes int, start time.Time, elapsed time.Duration) pmetric.Metrics {
	md := pmetric.NewMetrics()
	rng := rand.New(rand.NewPCG(uint64(host), 1))
	for i := range processes {
		name := fmt.Sprintf("program-%d", i%150)
		rm := md.ResourceMetrics().AppendEmpty()
		attrs := rm.Resource().Attributes()
		attrs.PutStr("host.name", fmt.Sprintf("host-%d", host))
		attrs.PutInt("process.pid", int64(1000+i))
		attrs.PutInt("process.parent_pid", 1)
		attrs.PutStr("process.executable.name", name)
		attrs.PutStr("process.executable.path", "/usr/bin/"+name)
		attrs.PutStr("process.command", name)
		attrs.PutStr("process.command_line", name+" --serve")
		attrs.PutStr("process.owner", "app")

		metrics := rm.ScopeMetrics().AppendEmpty().Metrics()
		sum := func(name string, value float64, key string, values ...string) {
			m := metrics.AppendEmpty()
			m.SetName(name)
			m.SetEmptySum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
			for v := range max(1, len(values)) {
				p := m.Sum().DataPoints().AppendEmpty()
				p.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
				p.SetTimestamp(pcommon.NewTimestampFromTime(start.Add(elapsed)))
				p.SetDoubleValue(value)
				if key != "" {
					p.Attributes().PutStr(key, values[v])
				}
			}
		}
		weight := float64(int(1)<<rng.IntN(13)) * (1 + rng.Float64())
		sum("process.cpu.time", weight/16000*elapsed.Seconds(), "state", "user", "system", "wait")
		sum("process.memory.usage", weight*mib/2, "")
		sum("process.memory.virtual", weight*4*mib, "")
		sum("process.disk.io", weight*elapsed.Seconds(), "direction", "read", "write")
		sum("process.disk.operations", elapsed.Seconds(), "direction", "read", "write")
		sum("process.context_switches", elapsed.Seconds(), "type", "voluntary", "involuntary")
		sum("process.threads", 4, "")
	}
	return md
}
