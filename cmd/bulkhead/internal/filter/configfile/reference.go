// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"regexp"
	"strings"
)

// dollars matches what the Collector replaces in a value: an escaped dollar, or a reference.
var dollars = regexp.MustCompile(`\$\$|\$\{[^}]*\}`)

// Expand returns a value as its component would see it, if each reference such
// as ${env:X} stood for what replace returns.
func Expand(value string, replace func(reference string) string) string {
	return dollars.ReplaceAllStringFunc(value, func(match string) string {
		if match == "$$" {
			return "$"
		}
		return replace(match)
	})
}

// References lists the references in a value.
func References(value string) []string {
	if !strings.Contains(value, "${") {
		return nil
	}
	var references []string
	Expand(value, func(reference string) string {
		references = append(references, reference)
		return ""
	})
	return references
}
