// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package check

import (
	"strings"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottllog"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/ottlfuncs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.uber.org/zap"
)

// longestString runs the statements with OTTL on a batch, and returns the length of the longest attribute "s".
func longestString(t *testing.T, bodySize int, statements ...string) int {
	parser, err := ottllog.NewParser(ottlfuncs.StandardFuncs[*ottllog.TransformContext](), component.TelemetrySettings{Logger: zap.NewNop()}, ottllog.EnablePathContextNames())
	require.NoError(t, err)
	parsed, err := parser.ParseStatements(statements)
	require.NoError(t, err)
	resource := plog.NewResourceLogs()
	scope := resource.ScopeLogs().AppendEmpty()
	longest := 0
	for range 100 {
		record := scope.LogRecords().AppendEmpty()
		record.Body().SetStr(strings.Repeat("x", bodySize))
		for _, statement := range parsed {
			_, _, err := statement.Execute(t.Context(), ottllog.NewTransformContext(resource, scope, record))
			require.NoError(t, err)
		}
		if s, ok := record.Attributes().Get("s"); ok {
			longest = max(longest, len(s.Str()))
		}
	}
	if s, ok := resource.Resource().Attributes().Get("s"); ok {
		longest = max(longest, len(s.Str()))
	}
	return longest
}

func TestTheFixesForTransformBoundTheString(t *testing.T) {
	for statement, bodySize := range map[string]int{
		`set(log.attributes["s"], Concat([log.severity_text, log.body], ""))`:             50_000,
		`set(resource.attributes["s"], Concat([resource.attributes["s"], log.body], ""))`: 500,
	} {
		found := findings(t, sound+transform("log", "['"+statement+"']"))
		require.Len(t, found, 1)
		mended := []string{statement + " " + found[0].Fix.Config}
		if next, isStatement := strings.CutPrefix(found[0].Fix.Config, "- "); isStatement {
			mended = []string{statement, next}
		}
		assert.GreaterOrEqual(t, longestString(t, bodySize, statement), 50_000)
		assert.InDelta(t, 4096, longestString(t, bodySize, mended...), 500)
		assert.Empty(t, findings(t, sound+transform("log", "['"+strings.Join(mended, "', '")+"']")))
	}
}
