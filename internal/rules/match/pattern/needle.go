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
	texts []string // any one of them; each has the same byte at rare
	rare  int
}

func newNeedle(text string) needle {
	n := needle{texts: []string{text}}
	rank := func(i int) uint { return uint(strings.IndexByte(common, text[i])) }
	for i := range len(text) {
		if rank(i) > rank(n.rare) {
			n.rare = i
		}
	}
	return n
}

// absorb makes n find the text of other too, if one scan serves both, as it often does for `prefix(a|b)`.
func (n *needle) absorb(other needle) bool {
	if n.rare != other.rare || n.texts[0][n.rare] != other.texts[0][n.rare] {
		return false
	}
	n.texts = append(n.texts, other.texts...)
	return true
}

// after returns what follows an occurrence in s. If the needle has only one text, that is its first occurrence.
func (n *needle) after(s string) (rest string, found bool) {
	if n.texts[0] == "" {
		return s, true
	}
	for range maxFalseStarts {
		if len(s) <= n.rare {
			return "", false
		}
		i := strings.IndexByte(s[n.rare:], n.texts[0][n.rare])
		if i < 0 {
			return "", false
		}
		for _, text := range n.texts {
			if end := i + len(text); end <= len(s) && s[end-1] == text[len(text)-1] && s[i:end] == text {
				return s[end:], true
			}
		}
		s = s[i+1:]
	}
	for _, text := range n.texts {
		if _, rest, found := strings.Cut(s, text); found {
			return rest, true
		}
	}
	return "", false
}
