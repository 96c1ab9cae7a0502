// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/cgroup"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const (
	maxName = 255  // NAME_MAX
	maxText = 4096 // PATH_MAX; for every other label but the command line
)

var (
	commandLabels = SetOf(Command, CommandLine, CommandHash)
	cgroupLabels  = SetOf(Cgroup, Container, Pod, Unit)
)

// classify finds what every process needs: its name, its group, and which
// lists it is on. changed is false if it still runs the same program.
func (c *Census) classify(p *process, stat *source.Stat, changed bool) {
	rules := &c.policy
	p.flags.Put(unsettled, false)
	if changed || stat.NameCut {
		p.name = c.nameOf(p, stat, changed)
		p.flags.Put(outside, rules.Include != nil && !rules.Include(p.name))
		p.flags.Put(excluded, p.flags.Has(outside) || (rules.Exclude != nil && rules.Exclude(p.name)))
	}
	if p.seat != nil && changed {
		p.seat.replaced = true
	}
	if !p.flags.Has(excluded) {
		c.assignGroup(p)
	}
}

// assignGroup finds the group of a process that has its name, and whether always lists it.
func (c *Census) assignGroup(p *process) {
	rules := &c.policy
	wanted := SetOf(rules.GroupBy...)
	wanted.Put(Unit, wanted.Has(Unit) || rules.AlwaysUnits != nil)
	// A label that cannot be read now keeps the value that it has in the old key.
	r := c.rollupResource(p.key)
	if c.readOwner(p, wanted, &r) {
		p.flags.Put(unsettled, true)
	}
	if c.readCgroup(p, wanted, &r) {
		p.flags.Put(alwaysByUnit, rules.AlwaysUnits != nil && r.Has.Has(Unit) && rules.AlwaysUnits(r.Text[Unit]))
	}
	p.flags.Put(alwaysByName, rules.AlwaysNames != nil && rules.AlwaysNames(p.name))
	r.Text[Name] = p.name
	if p.flags.Has(kernel) { // ksoftirqd/0 and ksoftirqd/1 are one group.
		r.Text[Name], _, _ = strings.Cut(p.name, "/")
	}
	p.key = c.keyOf(&r)
}

func (c *Census) nameOf(p *process, stat *source.Stat, changed bool) string {
	name := string(stat.Name)
	switch {
	case stat.Kernel && strings.HasPrefix(name, "kworker/") && strings.Contains(name, ":"):
		// The end of kworker/3:1-events is the job in hand, which changes all the time.
		if i := strings.IndexAny(name, "-+"); i >= 0 {
			name = name[:i]
		}
	case stat.NameCut:
		if whole, ok := c.complete(p, name); ok {
			name = whole
		} else if !changed {
			return p.name
		}
	}
	return clean(name, maxName)
}

// complete finds the rest of a name that the kernel cut.
func (c *Census) complete(p *process, name string) (string, bool) {
	// Without privilege this read is denied for most processes, which is no failure while there is another way.
	if exe, err := c.source.Executable(p.pid); err == nil && strings.HasPrefix(path.Base(exe), name) {
		return path.Base(exe), true
	}
	args, _, err := c.source.Arguments(p.pid)
	if !c.succeeded(p, "cmdline", err) || len(args) == 0 {
		p.flags.Put(unsettled, errors.Is(err, source.ErrBlocked))
		return "", false
	}
	// argv[0] may be a title, with arguments and secrets after the name.
	word, _, _ := strings.Cut(args[0], " ")
	for _, candidate := range []string{path.Base(word), path.Base(args[0])} {
		if rest, ok := strings.CutPrefix(candidate, name); ok {
			if i := strings.IndexAny(rest, " \t\n:="); i >= 0 {
				rest = rest[:i]
			}
			return name + rest, true
		}
	}
	return "", false
}

// readOwner sets the owner if it is wanted. It leaves r alone if the read fails, and tells whether that is because it blocked.
func (c *Census) readOwner(p *process, wanted Set[Label], r *Resource) (blocked bool) {
	if !wanted.Has(Owner) {
		return false
	}
	owner, err := c.source.Owner(p.pid)
	if c.succeeded(p, "status", err) {
		r.set(Owner, clean(owner, maxText))
	}
	return errors.Is(err, source.ErrBlocked)
}

// readCgroup sets the wanted labels that come from the cgroup, and tells whether it did. It leaves r alone if the read fails.
func (c *Census) readCgroup(p *process, wanted Set[Label], r *Resource) bool {
	if wanted&cgroupLabels == 0 {
		return false
	}
	text, err := c.source.Cgroup(p.pid)
	if !c.succeeded(p, "cgroup", err) {
		return false
	}
	m := cgroup.Parse(text)
	for label, value := range [...]string{Cgroup: text, Container: m.Container, Pod: m.Pod, Unit: m.Unit} {
		if label := Label(label); (wanted & cgroupLabels).Has(label) {
			r.Text[label] = clean(value, maxText)
			r.Has.Put(label, value != "")
		}
	}
	return true
}

// describe reads the labels of a seat into r. It leaves alone what it cannot
// read, and returns false if that is worth another try in the next scrape.
func (c *Census) describe(p *process, r *Resource) bool {
	wanted := c.policy.Labels
	blocked := c.readOwner(p, wanted, r)
	c.readCgroup(p, wanted, r)
	if p.flags.Has(kernel) || p.flags.Has(exiting) {
		// It has no program. As in host_metrics, these labels are empty.
		for _, label := range []Label{Path, Command, CommandLine} {
			r.Has.Put(label, wanted.Has(label))
		}
		return !blocked
	}
	if wanted.Has(Path) {
		if exe, err := c.source.Executable(p.pid); c.succeeded(p, "exe", err) {
			r.set(Path, clean(exe, maxText))
		}
	}
	if wanted&commandLabels == 0 {
		return !blocked
	}
	args, cut, err := c.source.Arguments(p.pid)
	// Arguments vanish when the process exits.
	if c.succeeded(p, "cmdline", err) && (len(args) > 0 || r.Has&commandLabels == 0) {
		p.seat.titled = len(args) == 1 && strings.Contains(args[0], " ")
		c.setCommand(r, args, cut)
	}
	return !blocked && !errors.Is(err, source.ErrBlocked)
}

func (c *Census) setCommand(r *Resource, args []string, cut bool) {
	wanted, limit := c.policy.Labels, c.policy.MaxCommand
	args = c.policy.Redactor.Arguments(args, cut)
	line := strings.Join(args, " ")
	if wanted.Has(Command) {
		r.set(Command, "")
		if len(args) > 0 {
			r.set(Command, clean(args[0], limit))
		}
	}
	if wanted.Has(CommandLine) {
		r.set(CommandLine, clean(line, limit))
		if cut || len(line) > limit {
			c.report.CutCommands++
		}
	}
	if wanted.Has(CommandHash) {
		sum := sha256.Sum256([]byte(line))
		r.set(CommandHash, hex.EncodeToString(sum[:8]))
	}
}

// clean returns valid UTF-8 of at most limit bytes, which keeps no larger string alive.
func clean(s string, limit int) string {
	s = strings.ToValidUTF8(s, string(utf8.RuneError))
	if len(s) > limit {
		for limit > 0 && !utf8.RuneStart(s[limit]) {
			limit--
		}
		s = s[:limit]
	}
	return strings.Clone(s)
}
