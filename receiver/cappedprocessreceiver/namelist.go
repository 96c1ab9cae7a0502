// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"errors"
	"fmt"
	"regexp"
)

// nameList is a list of names or regexps from the config. It remembers which of its entries have matched.
type nameList struct {
	key     string // its path in the config, such as always::names
	entries []string
	regexps []*regexp.Regexp // nil if the match is strict
	matched map[string]bool  // for every entry, whether it has ever matched
}

func newNameList(key, matchType string, entries []string) (*nameList, error) {
	l := &nameList{key: key, entries: entries, matched: map[string]bool{}}
	for _, entry := range entries {
		l.matched[entry] = false
	}
	if matchType != "regexp" {
		return l, nil
	}
	var errs []error
	for i, entry := range entries {
		re, err := regexp.Compile(entry)
		if err != nil {
			errs = append(errs, fmt.Errorf("'%s::%d': %q: %w", key, i, entry, err))
		}
		l.regexps = append(l.regexps, re)
	}
	return l, errors.Join(errs...)
}

func checkMatchType(key, matchType string) error {
	switch matchType {
	case "", "strict", "regexp":
		return nil
	}
	return fmt.Errorf("'%s' must be strict or regexp, got %q", key, matchType)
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

// matchRegexps tries every entry, even after a match. Otherwise an entry that overlaps an earlier one would be reported as unmatched.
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
