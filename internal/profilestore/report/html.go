// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// ContentSecurityPolicy is all that the page needs: it runs no script and loads nothing.
const ContentSecurityPolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
)

// page is parsed on first use, as most collectors never show it.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"size": text.Bytes, "signed": signedSize, "duration": text.Duration, "timestamp": timestamp, "share": share, "percent": percent, "short": shortName,
		"charts":      func(r Run) []chart { return r.charts() },
		"limitSource": func(source string) string { return limitSources[source] },
		"who":         func(r Run) string { return r.who() },
		"tone":        tone,
		// Config keys stand in backquotes, so the pieces at odd positions are keys.
		"pieces": func(advice string) []string { return strings.Split(advice, "`") },
		"odd":    func(i int) bool { return i%2 == 1 },
	}).Parse(pageHTML))
})

// tone is the CSS class that colours a run.
func tone(r Run) string {
	switch {
	case r.Outcome.Died() && r.Outcome != profilestore.Killed:
		return "bad"
	case r.Outcome == profilestore.Killed || r.hasFault:
		return "warn"
	}
	return "good"
}

// WriteHTML writes one self-contained page. It links to the bundle at
// bundleURL, unless that is empty.
func (r *Report) WriteHTML(w io.Writer, bundleURL string) error {
	featured, others := r.featured()
	return page().Execute(w, struct {
		Featured       *Run
		Others         []Run
		Problems       []Problem
		Bundle, Policy string
		Style          template.CSS
	}{featured, others, r.AllProblems(), bundleURL, ContentSecurityPolicy, template.CSS(pageCSS)})
}
