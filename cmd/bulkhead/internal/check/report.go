// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/hazard"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// report is the result on a file of collector configs, and the form of --json.
type report struct {
	File     string    `json:"file"`
	Configs  []checked `json:"configs"`
	Findings []located `json:"findings"`
	Hazards  int       `json:"hazards"`
	Upgrades int       `json:"upgrades"`
	Ignored  int       `json:"ignored"`
	// Notes tell what was not checked.
	Notes []string `json:"notes,omitempty"`
}

// checked is one config of the file.
type checked struct {
	Place string `json:"place,omitempty"`
	Line  int    `json:"line"`
	// MemoryLimit is 0 if it is not known. MemoryLimitLine is 0 also if it is that of the flag.
	MemoryLimit     int64 `json:"memory_limit_bytes,omitempty"`
	MemoryLimitLine int   `json:"memory_limit_line,omitempty"`
}

type located struct {
	// Place is that of the finding's config.
	Place string `json:"place,omitempty"`
	hazard.Finding
}

func newReport(file *configfile.File, opts options) (*report, error) {
	for _, ignored := range opts.ignore {
		if check, _, _ := strings.Cut(ignored, ":"); !slices.Contains(hazard.Checks(), check) {
			return nil, fmt.Errorf("--ignore: there is no check %q; the checks are %s", check, strings.Join(hazard.Checks(), ", "))
		}
	}
	configs, notes, err := effective.Of(file)
	if err != nil {
		return nil, err
	}
	r := &report{File: file.Name(), Findings: []located{}, Notes: slices.Concat(file.Notes, notes)}
	if len(configs) == 0 {
		return nil, errors.New(strings.Join(r.Notes, "\n"))
	}
	for _, config := range configs {
		if opts.limit > 0 {
			config.Limit = profilestore.Limit{Bytes: opts.limit, Source: profilestore.LimitAssumed}
			config.LimitLine = 0
		}
		r.add(config, opts.ignore)
	}
	return r, nil
}

func (r *report) add(config effective.Config, ignore []string) {
	r.Configs = append(r.Configs, checked{config.Place, config.Root.Line, config.Limit.Bytes, config.LimitLine})
	for _, f := range hazard.Find(config) {
		switch {
		case slices.Contains(ignore, f.Check) || slices.Contains(ignore, f.Check+":"+f.Instance):
			r.Ignored++
			continue
		case f.Level == hazard.Hazard:
			r.Hazards++
		default:
			r.Upgrades++
		}
		r.Findings = append(r.Findings, located{config.Place, f})
	}
}
