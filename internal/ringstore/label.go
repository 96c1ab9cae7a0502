// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"strings"
	"unicode/utf8"
)

const (
	// LabelSeparator parts the attribute values inside a label.
	LabelSeparator = "\x00"
	// MaxLabel is the most bytes that are stored of a label or a name.
	MaxLabel = 127
)

// Values returns the attribute values of a label, without the empty ones.
func Values(label string) []string {
	return strings.FieldsFunc(label, func(r rune) bool { return string(r) == LabelSeparator })
}

// Show joins the values of a label for people. It escapes nothing.
func Show(label string) string {
	return strings.Join(Values(label), "/")
}

// Cut shortens s to at most limit bytes, between characters.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit]
}
