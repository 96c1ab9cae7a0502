// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

import (
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
)

func logsWalker(w *walk, out outputs[plog.Logs]) func(plog.Logs) {
	records := newSplitter[plog.LogRecord, plog.LogRecordSlice](w)
	scopes := newParent[plog.ScopeLogsSlice](records, plog.ScopeLogs.LogRecords, copyScope)
	resources := newParent[plog.ResourceLogsSlice](scopes, plog.ResourceLogs.ScopeLogs, copyResource)
	resources.listIn = func(i int) plog.ResourceLogsSlice { return out.get(i, plog.NewLogs).ResourceLogs() }

	run := resources.forEachResource(func(r plog.ResourceLogs) {
		w.cursor.SetResourceLogs(r)
		resourceState := w.matchResource()
		resourceAt := w.reserve()
		for _, s := range r.ScopeLogs().All() {
			w.cursor.SetScopeLogs(s)
			scopeState := w.items.Step(parse.ScopeLevel, resourceState)
			scopeAt := w.reserve()
			if !w.takeAll(scopeState, s.LogRecords().Len()) {
				for _, record := range s.LogRecords().All() {
					w.cursor.SetLog(record)
					w.takeOne(parse.RecordLevel, scopeState)
				}
			}
			records.conclude(scopeAt, s.LogRecords())
		}
		scopes.conclude(resourceAt, r.ScopeLogs())
	})
	return func(batch plog.Logs) { run(batch.ResourceLogs()) }
}
