// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package parse

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottllog"
	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/rules/parse/syntax"
)

// pureConverters give the same answer for the same data. Time reads the clock, but only
// for the year of a format that has none, so one answer may stand for a whole container.
var pureConverters = strings.Fields(`
	All Any Base64Encode Bool Coalesce CommunityID Concat ContainsValue ConvertAttributesToElementsXML ConvertCase
	ConvertTextToElementsXML Day Decode Double Duration ExtractGrokPatterns ExtractPatterns FNV Filter Find Format FormatTime
	GetXML HasPrefix HasSuffix Hex Hour Hours Index InsertXML Int IsBool IsDouble IsEmpty IsInCIDR IsInt IsList IsMap IsMatch
	IsString IsValidLuhn Keys Len Log MD5 MapEach MapKeys Microseconds Milliseconds Minute Minutes Month Murmur3Hash
	Murmur3Hash128 Nanosecond Nanoseconds ParseCSV ParseInt ParseJSON ParseKeyValue ParseSeverity ParseSimplifiedXML ParseXML
	ProfileID Reduce RemoveXML SHA1 SHA256 SHA512 Second Seconds SliceToMap Sort SpanID Split String Substring Time ToCamelCase
	ToKeyValueString ToLowerCase ToSnakeCase ToUpperCase ToValidUTF8 TraceID Trim TrimPrefix TrimSuffix TruncateTime URL Unix
	UnixMicro UnixMilli UnixNano UnixSeconds UserAgent Values Weekday When XXH128 XXH3 Year`)

// A converter that reads the clock or draws a random number must not be hoisted, and OTTL does not say which those are.
func TestEveryConverterIsClassified(t *testing.T) {
	upstream := converters[*ottllog.TransformContext]()
	// OTTL lists some editors among its converters. Their names are in lower case, and no condition can call them.
	maps.DeleteFunc(upstream, func(name string, _ ottl.Factory[*ottllog.TransformContext]) bool {
		return name == strings.ToLower(name)
	})
	for name := range upstream {
		assert.NotEqual(t, slices.Contains(pureConverters, name), Impure(syntax.Scan(name+"()")),
			"read the source of %s, and put it in either pureConverters or impureConverters", name)
	}
	// The pure ones are not looked for, as an older OTTL lacks some.
	for _, name := range impureConverters {
		assert.NotNil(t, upstream[name], "OTTL no longer has %s", name)
	}
}
