// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// nameList is a list of names or regexps from the config. It remembers which of its entries have matched.
type nameList struct {
	key     string // in YAML
	entries []string
	regexps []*regexp.Regexp // nil if the match is strict
	matched map[string]bool  // has every entry
}

func newNameList(key, matchType string, entries []string) (*nameList, error) {
	l := &nameList{key: key, entries: entries, matched: map[string]bool{}}
	for _, entry := range entries {
		l.matched[entry] = false
	}
	var errs []error
	switch matchType {
	case "", "strict":
	case "regexp":
		for _, entry := range entries {
			re, err := regexp.Compile(entry)
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %q: %w", key, entry, err))
			}
			l.regexps = append(l.regexps, re)
		}
	default:
		// A section with two lists is told once.
		if section, ok := strings.CutSuffix(key, "::names"); ok {
			errs = append(errs, fmt.Errorf("%s::match_type must be strict or regexp, got %q", section, matchType))
		}
	}
	return l, errors.Join(errs...)
}

// matcher returns nil for an empty list.
func (l *nameList) matcher() func(string) bool {
	switch {
	case len(l.entries) == 0:
		return nil
	case l.regexps == nil:
		return l.matchStrict
	}
	return l.matchRegexps
}

func (l *nameList) matchStrict(name string) bool {
	_, listed := l.matched[name]
	if listed {
		l.matched[name] = true
	}
	return listed
}

// matchRegexps goes on after the first match, so that an entry which overlaps another is seen to match too.
func (l *nameList) matchRegexps(name string) bool {
	found := false
	for i, re := range l.regexps {
		if re.MatchString(name) {
			l.matched[l.entries[i]] = true
			found = true
		}
	}
	return found
}
