// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// loads lists the start and the reloads, oldest first.
func (a *analysis) loads() []profilestore.Load {
	if a.config == nil {
		return nil
	}
	return a.config.Loads
}

func (a *analysis) listConfigChanges() {
	for _, load := range a.loads() {
		for _, c := range load.Changes {
			a.ConfigChanges = append(a.ConfigChanges, newConfigChange(load, c))
		}
		if load.OmittedChanges > 0 {
			a.addUnknown("Another %d changes to the config%s were not recorded.", load.OmittedChanges, atTime(load.At))
		}
		if len(load.Changes) > 0 && load.At.After(a.end.Time.Add(readingDelay)) {
			a.addUnknown("The config changed after the moment that this report describes, and only its latest form is stored.")
		}
	}
}

func newConfigChange(load profilestore.Load, c profilestore.Change) ConfigChange {
	change := ConfigChange{At: load.At.UTC(), Key: text.Printable(c.Key), Change: "changed", From: text.Printable(c.Old.Value), To: text.Printable(c.New.Value)}
	change.Reload = load.Reload
	switch {
	case c.Old.Type == "":
		change.Change = "added"
	case c.New.Type == "":
		change.Change = "removed"
	}
	return change
}

// String is a phrase such as "changed KEY from 1 to 2".
func (c ConfigChange) String() string {
	phrase := c.Change + " " + c.Key
	switch {
	case c.From != "" && c.To != "":
		return phrase + " from " + c.From + " to " + c.To
	case c.From+c.To != "":
		return phrase + " (" + c.From + c.To + ")"
	}
	return phrase
}

// reloadAtOnset finds the reload at which the heap began to grow, or nil. A reload rebuilds every component,
// so a leak that was there before it begins again. Then it is the earlier load that counts.
func (a *analysis) reloadAtOnset() *profilestore.Load {
	// promptly allows for senders that back off during a reload, and for a live heap that is known only after each GC.
	const promptly = 10 * time.Second
	loads := a.loads()
	end := a.end.Time
	for i := len(loads) - 1; i > 0; i-- {
		at := loads[i].At
		if at.After(end) {
			continue
		}
		span := end.Sub(at)
		after := riseOf(between(a.samples, at, end))
		if after.bytes < notable/2 || after.onset.Sub(at) > max(promptly, span*2/5) {
			return nil
		}
		earlier := min(span, at.Sub(loads[i-1].At))
		before := riseOf(between(a.samples, at.Add(-earlier), at))
		wasGrowing := before.bytes >= notable/2 && float64(before.bytes)*span.Seconds() >= float64(after.bytes)*earlier.Seconds()/4
		if !wasGrowing {
			if len(loads[i].Changes) == 0 {
				return nil
			}
			return &loads[i]
		}
		end = at
	}
	return nil
}

// explainChange returns a sentence on the change of config that came just before a fault, or "". It gives the finding those keys.
func (a *analysis) explainChange(f *finding.Finding) string {
	if a.reload != nil {
		keys := changesTo(*a.reload, f)
		if len(keys) == 0 {
			keys = a.reload.Changes
		}
		for _, c := range keys {
			f.Keys = append(f.Keys, text.Printable(c.Key))
		}
		f.Since = a.reload.At
		return fmt.Sprintf("Growth began at the reload of %s, which %s.", timestamp(a.reload.At), describeChanges(*a.reload, keys))
	}
	loads := a.loads()
	if len(loads) == 0 || loads[0].Reload > 0 {
		return ""
	}
	if keys := changesTo(loads[0], f); len(keys) > 0 {
		return fmt.Sprintf("Against the previous run, the config had %s.", describeChanges(loads[0], keys))
	}
	return ""
}

// changesTo lists the changes of a load that concern the instance or the candidates of a finding.
func changesTo(load profilestore.Load, f *finding.Finding) []profilestore.Change {
	kind := f.Component.Kind
	if f.Kind == finding.Queue {
		kind = suspect.Exporter
	}
	ids := append([]string{f.Instance}, f.Candidates...)
	return slices.DeleteFunc(slices.Clone(load.Changes), func(c profilestore.Change) bool {
		return !slices.ContainsFunc(ids, func(id string) bool {
			return id != "" && changes(load, c, suspect.Instance{Kind: kind, ID: id})
		})
	})
}

// describeChanges names the first few of a load's changes that matter, and counts all its others.
func describeChanges(load profilestore.Load, chosen []profilestore.Change) string {
	const shown = 3
	var phrases []string
	for _, c := range chosen[:min(len(chosen), shown)] {
		phrases = append(phrases, newConfigChange(load, c).String())
	}
	if others := len(load.Changes) + load.OmittedChanges - len(phrases); others > 0 {
		phrases = append(phrases, "changed "+text.Count(others, "other key"))
	}
	return andList(phrases)
}

// explainFailedReload returns "" for a run with another outcome.
func (a *analysis) explainFailedReload() string {
	if a.Outcome != profilestore.FailedReload {
		return ""
	}
	sentence := "It stopped its components for a reload" + atTime(a.stored.Ended) + ", and exited before the new config ran."
	// The extension may have seen the new config before another component failed to start.
	if loads := a.loads(); len(loads) > 0 {
		last := loads[len(loads)-1]
		if last.Reload > 0 && last.Reload == a.stored.Reloads && len(last.Changes) > 0 && a.stored.Ended.Sub(last.At) < time.Second {
			sentence += " Just before it ended, it had loaded a config that " + describeChanges(last, last.Changes) + "."
		}
	}
	a.addUnknown("The collector tells no extension why a reload failed. The error is in the last line of that run's own log.")
	a.addFinding(finding.Finding{Kind: finding.FailedReload, Since: a.stored.Ended}, "%s", sentence)
	return sentence
}
