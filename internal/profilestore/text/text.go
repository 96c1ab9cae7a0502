// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package text formats values for a person who reads a terminal, a log or a page.
// It imports only the standard library, so that any part of the CLI can use it.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Printable escapes the characters that a terminal would act on, as a Go string literal
// does. That includes newlines and tabs, so the result stays on its line and in its column.
func Printable(s string) string {
	return escape(s, "")
}

// PrintableLines is Printable for a text of several lines. It keeps newlines and tabs.
func PrintableLines(s string) string {
	return escape(s, "\n\t")
}

func escape(s, keep string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Count writes a number with its noun, whose plural must end in a plain "s".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Bytes formats a size, which may be negative, in KiB, MiB or GiB.
func Bytes(n int64) string {
	switch size := max(n, -n); {
	case size >= 10<<30:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	case size >= 10<<20 || size == 0:
		return fmt.Sprintf("%.0f MiB", float64(n)/(1<<20))
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%.0f KiB", float64(n)/(1<<10))
}

// Duration formats a duration in its two largest units, such as "3 h 20 min".
// A negative duration counts as zero.
func Duration(d time.Duration) string {
	s := int64(max(d, 0).Round(time.Second).Seconds())
	switch {
	case s >= 86400:
		return twoUnits(s/86400, "d", s%86400/3600, "h")
	case s >= 3600:
		return twoUnits(s/3600, "h", s%3600/60, "min")
	case s >= 60:
		return twoUnits(s/60, "min", s%60, "s")
	}
	return fmt.Sprintf("%d s", s)
}

func twoUnits(large int64, largeUnit string, small int64, smallUnit string) string {
	if small == 0 {
		return fmt.Sprintf("%d %s", large, largeUnit)
	}
	return fmt.Sprintf("%d %s %d %s", large, largeUnit, small, smallUnit)
}
