// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"slices"

	"go.opentelemetry.io/collector/pdata/plog"
)

// Many senders set a record's severity_text and leave its severity_number at 0, which is below TRACE.
// A rule that is meant for low levels then takes their errors too. However a rule spells that, it shows
// in its answers for three records, which have the text of an error and differ only in their numbers.
const (
	unnumbered = 1 << iota // the number 0
	lowest                 // the number of TRACE
	numbered               // the number that belongs to the text

	allRecords = unnumbered | lowest | numbered
)

// outcomes tells for each set of the three records whether a term can hold for exactly those.
// A term that does not read the severity holds for all of them or for none.
type outcomes [allRecords + 1]bool

func (o outcomes) combine(other outcomes, op operation) (combined outcomes) {
	for a := range o {
		for b := range other {
			records := a | b
			if op == opAnd {
				records = a & b
			}
			combined[records] = combined[records] || o[a] && other[b]
		}
	}
	return combined
}

// can reports whether the term can hold for the unnumbered record, or with holds false, fail to.
func (o outcomes) can(holds bool) bool {
	for records, possible := range o {
		if possible && (records&unnumbered != 0) == holds {
			return true
		}
	}
	return false
}

// severityProbe holds a cursor on each of the three records, in the order of their bits.
type severityProbe [3]*cursor

func newSeverityProbe(text string, number plog.SeverityNumber) (probe severityProbe) {
	for i, n := range []plog.SeverityNumber{plog.SeverityNumberUnspecified, plog.SeverityNumberTrace, number} {
		c := &cursor{ctx: context.Background()}
		c.resourceLogs, c.scopeLogs, c.log = plog.NewResourceLogs(), plog.NewScopeLogs(), plog.NewLogRecord()
		c.log.SetSeverityText(text)
		c.log.SetSeverityNumber(n)
		c.epochs[recordLevel] = 1
		probe[i] = c
	}
	return probe
}

func (p severityProbe) term(t *term) outcomes {
	unknown := outcomes{0: true, allRecords: true}
	switch {
	case t.op == opNot:
		o := p.term(t.args[0])
		slices.Reverse(o[:]) // The complement of a set has the mirrored index.
		return o
	case t.op == opAnd || t.op == opOr:
		o := outcomes{0: t.op == opOr, allRecords: t.op == opAnd}
		for _, arg := range t.args {
			o = o.combine(p.term(arg), t.op)
		}
		return o
	case !t.readsSeverity():
		return unknown
	}
	records := 0
	for i, c := range p {
		switch t.eval(c) {
		case failed:
			return unknown
		case yes:
			records |= 1 << i
		}
	}
	var o outcomes
	o[records] = true
	return o
}

func (t *term) readsSeverity() bool {
	if t.field != nil {
		return t.field.name == "log.severity_number" || t.field.name == "log.severity_text"
	}
	return t.severity && t.level == recordLevel
}

// SeverityWarnings has a warning, by the rule's name, for each rule that treats an error record
// with no severity number as one of a low level. A rule that singles out the number 0 gets none.
func (t *Table) SeverityWarnings() map[string]string {
	warnings := map[string]string{}
	if t.ladder.item() == logContext {
		t.warnOfSeverity("FATAL", plog.SeverityNumberFatal, warnings)
		t.warnOfSeverity("ERROR", plog.SeverityNumberError, warnings)
	}
	return warnings
}

func (t *Table) warnOfSeverity(text string, number plog.SeverityNumber, warnings map[string]string) {
	probe := newSeverityProbe(text, number)
	var reached []outcomes // of the rules that the unnumbered record can reach
	lastDrop := -1         // the last of them that can drop it
	for i, r := range t.rules {
		o := outcomes{0: i < int(t.defaultRule()), allRecords: i == int(t.defaultRule())}
		for _, c := range r.conditions {
			o = o.combine(probe.term(c.root), opOr)
		}
		reached = append(reached, o)
		if r.action == Drop && o.can(true) {
			lastDrop = i
		}
		if !r.dryRun && !o.can(false) {
			break
		}
	}

	record := "a record with severity_text " + text + " and no severity_number, which counts as 0"
	for i, o := range reached {
		switch r := t.rules[i]; {
		case o[unnumbered|lowest] && r.action != Keep:
			warnings[r.name] = "it also takes " + record + "; add `and log.severity_number != SEVERITY_NUMBER_UNSPECIFIED`"
		case o[numbered] && (r.action == Route || r.action == Keep && lastDrop > i):
			warnings[r.name] = "it misses " + record + "; add a condition on `log.severity_text`, or `log.severity_number == SEVERITY_NUMBER_UNSPECIFIED`"
		}
	}
}
