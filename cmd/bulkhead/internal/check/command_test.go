// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// execute runs the command on standard input.
func execute(input string, args ...string) (string, error) {
	cmd := Command("v0.1.0")
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	var out strings.Builder
	cmd.SetIn(strings.NewReader(input))
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"-"}, args...))
	err := cmd.Execute()
	return out.String(), err
}

func reportOn(t *testing.T, input string, args ...string) report {
	t.Helper()
	out, err := execute(input, append(args, "--json")...)
	if !errors.Is(err, ErrFindings) {
		require.NoError(t, err, input)
	}
	var r report
	require.NoError(t, json.Unmarshal([]byte(out), &r))
	require.Equal(t, r.Hazards > 0, err != nil, "only a hazard fails the check")
	return r
}

func findings(t *testing.T, input string, args ...string) []located {
	t.Helper()
	return reportOn(t, input, args...).Findings
}

// requireMarked requires exactly the findings that the input has as comments, such as "# <- limiter_size", on their lines.
func requireMarked(t *testing.T, input string) report {
	t.Helper()
	var want, got []string
	for i, line := range strings.Split(input, "\n") {
		if _, checks, ok := strings.Cut(line, "# <- "); ok {
			for check := range strings.FieldsSeq(checks) {
				want = append(want, fmt.Sprint(i+1, " ", check))
			}
		}
	}
	r := reportOn(t, input)
	for _, f := range r.Findings {
		got = append(got, fmt.Sprint(f.Line, " ", f.Check))
	}
	require.ElementsMatch(t, want, got)
	return r
}

const exposed = sound + "extensions::pprof: {endpoint: '0.0.0.0:1777'}" + withPprof

func TestTheTextHasTheLineTheReasonAndTheFix(t *testing.T) {
	out, err := execute(sound+queue+": {queue_size: 5000}", "--memory-limit", "1GiB")
	require.ErrorIs(t, err, ErrFindings)
	assert.Regexp(t, `^standard input:11: hazard: otlp_http/vendor \[queue_over_limit]
  With a .queue_size. of 5000, it can hold about 10000 MiB in full batches. The limit is 1024 MiB, .*
  Fix: .*
  Cost: .*
    exporters:
      otlp_http/vendor:
        sending_queue:
          sizer: bytes
          queue_size: 62000000

The config was checked for a memory limit of 1024 MiB.
1 hazard and 0 upgrades in 1 config.
$`, out)
}

func TestWithoutALimitTheTextSaysWhatIsNotChecked(t *testing.T) {
	out, err := execute(sound + queue + ": {queue_size: 5000}")
	require.NoError(t, err)
	assert.Contains(t, out, "give --memory-limit")
}

func TestIgnoreTakesACheckOrOneInstance(t *testing.T) {
	assert.Equal(t, 1, reportOn(t, exposed, "--ignore", "pprof_exposed").Ignored)
	assert.Empty(t, findings(t, exposed, "--ignore", "pprof_exposed:pprof"))
	assert.Len(t, findings(t, exposed, "--ignore", "pprof_exposed:pprof/other"), 1)
}

func TestTheFilesTextCannotSteerATerminal(t *testing.T) {
	out, err := execute(sound + `"service::pipelines::logs/\e[2J\n": {receivers: [otlp], processors: ["\e[2J"], exporters: [debug]}`)
	require.ErrorIs(t, err, ErrFindings)
	assert.NotContains(t, out, "\x1b")
	assert.Contains(t, out, `logs/\x1b[2J\n [limiter_missing]`)
}

func TestBadInputIsNotAFinding(t *testing.T) {
	var many strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&many, "exporters::nop/%d:\n", i)
	}
	for _, tc := range []struct{ input, flags, want string }{
		{"", "", "the file is empty"},
		{"receivers:\n\totlp:", "", "standard input:2: "},
		{"receivers: {otlp: }", "", "there is no 'service::pipelines'"},
		{sound + "extensions:\n  pprof:\n    endpoint:\u00a00.0.0.0:1777", "", "standard input:12: the settings of pprof are not a mapping"},
		{"config: {color: red}", "", "there is no 'service::pipelines'"},
		{sound + "targets: [" + strings.Repeat("a,", 50_000) + "]", "", "over 50000 values"},
		{sound + many.String(), "", "over 2000 components and pipelines"},
		{"dist: {name: a}\n" + many.String() + strings.ReplaceAll(many.String(), "/", "/a") + strings.ReplaceAll(many.String(), "/", "/b"), "", "limit of 5000 keys"},
		{sound, "--memory-limit 512", "without a unit is in bytes"},
		{sound, "--memory-limit lots", "not a size"},
		{sound, "--ignore pprof", `there is no check "pprof"`},
		{sound, "second.yaml", "usage: "},
		{"dist: {name: a}\nreceivers: [{gomod: a v1.0.0}]", "--memory-limit 1Gi", "is a builder config"},
		{"a: |\n  service:\n    pipelines: [\nb:\n" + indent(sound), "", "1 config could not be read"},
	} {
		_, err := execute(tc.input, strings.Fields(tc.flags)...)
		require.ErrorContains(t, err, tc.want)
		assert.NotErrorIs(t, err, ErrFindings)
	}
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

func TestABuilderConfigGetsTheLinesToAdd(t *testing.T) {
	const builder = "dist: {name: mine}\nreceivers:\n  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0\n"
	out, err := execute(builder)
	require.NoError(t, err)
	assert.Contains(t, out, "extension/admissionextension v0.1.0")

	out, err = execute(builder+"  - gomod: github.com/bulkhead-otel/bulkhead/extension/admissionextension v0.1.0\n", "--json")
	require.ErrorIs(t, err, ErrFindings)
	assert.Contains(t, out, `"check": "wrong_section"`)
}
