// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"cmp"
	"math"
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/syntax"
)

type kind uint8

const (
	kindNil kind = iota
	kindString
	kindInt
	kindDouble
	kindBool
	kindNoBytes // compares as nil, yet IsMatch reads it as ""
	kindOther   // a map, a slice or bytes, which no literal of the fast path equals
)

// A value is what a path or a literal yields, without the allocation that an `any` costs.
type value struct {
	kind kind
	bits int64 // an int, a bool, or the bits of a double
	text string
}

func stringValue(s string) value  { return value{kind: kindString, text: s} }
func doubleValue(f float64) value { return value{kind: kindDouble, bits: int64(math.Float64bits(f))} }

func intValue[T ~int32 | ~int64 | ~uint32 | ~uint64](n T) value {
	return value{kind: kindInt, bits: int64(n)}
}

func boolValue(b bool) value {
	if b {
		return value{kind: kindBool, bits: 1}
	}
	return value{kind: kindBool}
}

func valueOf(v pcommon.Value) value {
	// The common cases come ahead of the jump table in Value.Type.
	if s := v.Str(); s != "" {
		return stringValue(s)
	}
	if n := v.Int(); n != 0 {
		return intValue(n)
	}
	switch v.Type() {
	case pcommon.ValueTypeEmpty:
		return value{}
	case pcommon.ValueTypeStr:
		return stringValue("")
	case pcommon.ValueTypeInt:
		return intValue(int64(0))
	case pcommon.ValueTypeDouble:
		return doubleValue(v.Double())
	case pcommon.ValueTypeBool:
		return boolValue(v.Bool())
	case pcommon.ValueTypeBytes:
		if v.Bytes().Len() == 0 {
			return value{kind: kindNoBytes}
		}
	}
	return value{kind: kindOther}
}

func (v value) numeric() bool { return v.kind == kindInt || v.kind == kindDouble }

func (v value) double() float64 {
	if v.kind == kindInt {
		return float64(v.bits)
	}
	return math.Float64frombits(uint64(v.bits))
}

// order places v relative to a literal, as OTTL does.
func (v value) order(literal value) syntax.Op {
	switch {
	case v.kind == kindString && literal.kind == kindString:
		return order(v.text, literal.text)
	case v.kind == literal.kind && v.kind != kindDouble:
		return order(v.bits, literal.bits)
	case v.numeric() && literal.numeric():
		return order(v.double(), literal.double())
	case v.kind == kindNoBytes && literal.kind == kindNil:
		return syntax.Equal
	}
	return syntax.Unordered
}

func order[T cmp.Ordered](a, b T) syntax.Op {
	switch {
	case a == b:
		return syntax.Equal
	case a < b:
		return syntax.Less
	case a > b:
		return syntax.Greater
	}
	return syntax.Unordered
}

// key returns the form under which v is indexed: two values that have keys are
// equal exactly when their keys are, and neither equals a value that has none.
// That holds for strings, and for the whole numbers that a double counts exactly.
func (v value) key() (value, bool) {
	const exact = 1 << 53
	switch v.kind {
	case kindString:
		return v, true
	case kindInt:
		return v, -exact < v.bits && v.bits < exact
	case kindDouble:
		if f := v.double(); math.Abs(f) < exact && f == math.Trunc(f) {
			return intValue(int64(f)), true
		}
	}
	return v, false
}

func (v value) String() string {
	switch v.kind {
	case kindNil:
		return "nil"
	case kindInt:
		return strconv.FormatInt(v.bits, 10)
	case kindDouble:
		return strconv.FormatFloat(v.double(), 'g', -1, 64)
	case kindBool:
		return strconv.FormatBool(v.bits != 0)
	case kindOther:
		return "(a map, a slice or bytes)"
	}
	return v.text
}

// A valueMap maps the keys of values to answers other than no.
type valueMap struct {
	strings map[string]truth
	lengths uint64 // a bit for the length of each string, modulo 64, so that most misses hash nothing
	small   []truth
	ints    map[int64]truth
}

// maxSmall bounds the ints that index a slice: rings and enums.
const maxSmall = 1 << 6

func (m *valueMap) put(key value, answer truth) {
	if m.strings == nil {
		m.strings, m.ints = map[string]truth{}, map[int64]truth{}
	}
	switch {
	case key.kind == kindString:
		m.strings[key.text] = answer
		m.lengths |= 1 << (len(key.text) % 64)
	case uint64(key.bits) < maxSmall:
		m.small = append(m.small, make([]truth, max(0, int(key.bits)+1-len(m.small)))...)
		m.small[key.bits] = answer
	default:
		m.ints[key.bits] = answer
	}
}

func (m *valueMap) get(v value) truth {
	if v.kind == kindString {
		if m.lengths&(1<<(uint(len(v.text))%64)) == 0 {
			return no
		}
		return m.strings[v.text]
	}
	key, ok := v.key()
	switch {
	case !ok:
		return no
	case uint64(key.bits) < uint64(len(m.small)):
		return m.small[key.bits]
	}
	return m.ints[key.bits]
}
