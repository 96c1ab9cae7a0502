// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package builderconfig reads an OCB builder config. It tells which of the pack's components fit the
// config's Collector release, which lines would add them, and what is wrong with those that it has.
// It reads nothing but the config: it neither runs Go nor looks for the folders that the config names.
package builderconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Options are the facts that the file does not hold.
type Options struct {
	// Version is the pack's own, for the gomod lines.
	Version string
	// Dir is the absolute folder that OCB runs in.
	Dir string
}

// Check reads a builder config, in UTF-8 without a byte-order mark. The name is for messages.
func Check(name string, data []byte, opts Options) (*Report, error) {
	return check(name, data, opts, windows, newestTested)
}

// checker builds the report on one file.
type checker struct {
	file    *file
	version string
	newest  release
	release release
	clone   clone
	report  *Report
	// replaced holds the internal modules whose item of "replaces" has been checked.
	replaced map[string]bool
}

func check(name string, data []byte, opts Options, table []window, newest release) (*Report, error) {
	f, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	c := &checker{
		file:     f,
		version:  opts.Version,
		newest:   newest,
		clone:    f.findClone(opts.Dir),
		report:   &Report{File: name, Findings: []Finding{}, Notes: []string{}},
		replaced: map[string]bool{},
	}
	c.findRelease()

	var absent []window
	for _, w := range table {
		fit := c.fit(w)
		m, present := f.find(w.module)
		c.report.Components = append(c.report.Components, Component{
			Module: pack + w.module,
			Fit:    fit,
			Oldest: w.oldest.String(),
			Newest: newest.String(),
			Line:   m.line,
		})
		if present {
			c.checkPresent(w, m)
		} else if fit != TooNew {
			absent = append(absent, w)
		}
	}
	c.report.Add = c.linesToAdd(absent)
	c.noteOtherVersion()
	slices.SortStableFunc(c.report.Findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return c.report, nil
}

// findRelease takes the highest release on the gomod lines, as Go does for the core modules that they share.
func (c *checker) findRelease() {
	for _, m := range c.file.modules {
		if m.release() > c.release {
			c.release = m.release()
			c.report.ReleaseLine = m.line
		}
	}
	c.report.Release = c.release.String()
	if c.release == 0 {
		c.note("No gomod line of core or contrib names a release, so the version of OCB decides it.")
		return
	}
	if c.release > c.newest {
		c.note("Bulkhead %s is tested up to %s. It does not raise this build, and may well work in it.", c.version, c.newest)
	}
	i := slices.IndexFunc(c.file.modules, func(m module) bool { return m.release() != 0 && m.release() < c.release })
	if i >= 0 {
		older := c.file.modules[i]
		c.note("The file mixes releases: line %d is of %s. Go builds with the highest, %s.", older.line, older.release(), c.release)
	}
}

func (c *checker) fit(w window) Fit {
	switch {
	case c.release == 0:
		return Unknown
	case c.release < w.oldest:
		return TooNew
	case c.release > c.newest:
		return Untested
	default:
		return Fits
	}
}

func (c *checker) checkPresent(w window, m module) {
	if c.fit(w) == TooNew {
		c.add(Finding{
			Line:   m.line,
			Check:  "component_too_new",
			Reason: fmt.Sprintf("%s requires Collector %s, so Go would raise parts of this %s build to that.", w.module, w.oldest, c.release),
			Fix:    fmt.Sprintf("Move OCB and the gomod lines of core and contrib to %s or later, or remove the component.", w.oldest),
		})
	}
	if m.section != w.section {
		c.add(Finding{
			Line:   m.line,
			Check:  "wrong_section",
			Reason: fmt.Sprintf("%s is listed under '%s', where it does not compile.", w.module, m.section),
			Fix:    fmt.Sprintf("Move it to '%s'.", w.section),
		})
	}
	if !c.file.takesFromFolder(m) {
		return
	}
	for _, internal := range w.internal {
		if !c.replaced[internal] {
			c.replaced[internal] = true
			c.checkReplacement(w, m, internal)
		}
	}
}

func (c *checker) checkReplacement(w window, m module, internal string) {
	// A component that was copied out of its clone does not tell where the other modules are.
	root, inClone := rootOf(m.path, w.module)
	r, ok := c.file.replacementOf(internal)
	switch {
	case !ok:
		c.add(Finding{
			Line:   m.line,
			Check:  "replace_missing",
			Reason: fmt.Sprintf("%s comes from a folder and needs %s, which Go would try to download.", w.module, internal),
			Fix:    "Add to 'replaces': " + c.clone.replaceItem(internal),
		})
	case inClone && root == c.clone.root && c.clone.misses(r.folder, internal):
		c.add(Finding{
			Line:   r.line,
			Check:  "replace_misplaced",
			Reason: fmt.Sprintf("Go follows %s from dist.output_path, %s, and that does not lead to %s.", r.folder, c.file.outputPath, c.clone.path(internal)),
			Fix:    "Change it to: " + c.clone.replaceItem(internal),
		})
	}
}

// noteOtherVersion tells when the file has a version of the pack whose windows may differ from these.
func (c *checker) noteOtherVersion() {
	i := slices.IndexFunc(c.file.modules, func(m module) bool { return strings.HasPrefix(m.name, pack) && m.version != c.version })
	if i >= 0 {
		m := c.file.modules[i]
		c.note("Line %d has Bulkhead at %q. This result is for %s: keep all its components at one version.", m.line, m.version, c.version)
	}
}

func (c *checker) add(f Finding) {
	c.report.Findings = append(c.report.Findings, f)
}

func (c *checker) note(format string, args ...any) {
	c.report.Notes = append(c.report.Notes, fmt.Sprintf(format, args...))
}
