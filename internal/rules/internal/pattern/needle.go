// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package pattern

import "strings"

// common has the bytes of telemetry text, the most frequent first. The order is a guess, and only speed depends on it.
const common = " etaosrinlcd.0up1m-2/_h:f=g3\"45b6v879ykw,x"

// maxFalseStarts is how often the rare byte may turn up without the text, before it counts as common.
const maxFalseStarts = 4

// A needle finds text by its rarest byte. IndexByte scans a vector at a time, while
// on text of the length of a name or a log line strings.Index goes byte by byte.
type needle struct {
	text string
	rare int // an index into text
}

func newNeedle(text string) needle {
	n := needle{text: text}
	rank := func(i int) uint { return uint(strings.IndexByte(common, text[i])) }
	for i := range len(text) {
		if rank(i) > rank(n.rare) {
			n.rare = i
		}
	}
	return n
}

// after returns what follows the first occurrence in s.
func (n needle) after(s string) (rest string, found bool) {
	if n.text == "" {
		return s, true
	}
	for range maxFalseStarts {
		if len(s) < len(n.text) {
			return "", false
		}
		i := strings.IndexByte(s[n.rare:], n.text[n.rare])
		if i < 0 {
			return "", false
		}
		if rest, found = strings.CutPrefix(s[i:], n.text); found {
			return rest, true
		}
		s = s[i+1:]
	}
	_, rest, found = strings.Cut(s, n.text)
	return rest, found
}
