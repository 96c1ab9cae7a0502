// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"regexp"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// failingStack matches the first goroutine of a traceback that was running, and captures its frames.
var failingStack = regexp.MustCompile(`(?m)^goroutine \d+ [^\n]*\[running[^\n]*\]:\n((?:[^\n]+\n?)+)`)

// explainCrash puts where the traceback points ahead of what the heap says.
func (a *analysis) explainCrash() {
	traceback := strings.TrimSpace(a.stored.Traceback)
	var sentence string
	if signal, _, _ := strings.Cut(traceback, ":"); signal == "SIGQUIT" || signal == "SIGABRT" {
		// Whichever goroutine ran at that moment is innocent.
		sentence = "It got " + signal + ", on which Go prints its goroutines and exits."
	} else if m := failingStack.FindStringSubmatch(traceback); m != nil {
		var calls []string
		for line := range strings.Lines(m[1]) {
			if arguments := strings.LastIndexByte(line, '('); arguments > 0 && line[0] != '\t' && !strings.HasPrefix(line, "created by ") {
				calls = append(calls, line[:arguments])
			}
		}
		if len(calls) == 0 {
			return
		}
		component, function := suspect.Owner(calls)
		sentence = text.Printable("It failed in " + shortName(function) + " (" + component.Title() + ").")
		if !strings.HasPrefix(traceback, "panic") && !strings.HasPrefix(traceback, "SIG") {
			a.cannotKnow("Go writes the reason for a fatal error, such as concurrent map writes or out of memory, to standard error alone: see the end of that run's own log.")
		}
		a.advise(causeCrash)
	} else {
		return
	}
	if len(a.causes) > 0 {
		sentence += " " + a.Cause
	}
	a.Cause = sentence
}
