// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests have windows of their own, so that they hold when the real ones move.
var testWindows = []window{
	{"extension/old", "extensions", 140, nil},
	{"extension/store", "extensions", 140, []string{"internal/store"}},
	{"processor/new", "processors", 150, []string{"internal/rules", "internal/store"}},
}

// expand writes out the module paths that the tests abbreviate.
var expand = strings.NewReplacer("CORE/", core, "CONTRIB/", contrib, "PACK/", pack).Replace

func checked(t *testing.T, config string) *Report {
	t.Helper()
	data := []byte(expand(config))
	require.True(t, Is(data))
	report, err := check("b.yaml", data, Options{Version: "v0.7.0", Dir: "/src/otel"}, testWindows, 155)
	require.NoError(t, err)
	return report
}

func findings(r *Report) (list []string) {
	for _, f := range r.Findings {
		list = append(list, fmt.Sprintf("%d %s", f.Line, f.Check))
	}
	return list
}

func TestTheReleaseIsTheHighestOfCoreAndContrib(t *testing.T) {
	for _, c := range []struct {
		gomods  []string
		release string
		line    int
		note    string
	}{
		{[]string{"CORE/receiver/otlpreceiver v0.150.0"}, "v0.150.0", 2, ""},
		{[]string{"CONTRIB/receiver/x v0.150.2", "CORE/receiver/x v0.150.0"}, "v0.150.0", 2, ""},
		{[]string{"CORE/confmap/provider/envprovider v1.56.0", "CORE/receiver/x v0.150.0"}, "v0.150.0", 2, ""},
		{[]string{"CORE/receiver/x v0.99.0", "CONTRIB/receiver/x v0.150.0"}, "v0.150.0", 3, "line 2 is of v0.99.0"},
		{[]string{"CORE/receiver/x v0.150.0", "CORE/confmap/provider/x v1.57.0"}, "v0.151.0", 3, "mixes releases"},
		{[]string{"CONTRIB/receiver/x v0.150.1-0.20260401000000-0123456789ab"}, "v0.150.0", 2, ""},
		{[]string{`"CORE/receiver/x   v0.150.0 // why"  # and why`}, "v0.150.0", 2, ""},
		{[]string{">-\n      CORE/receiver/x\n      v0.150.0"}, "v0.150.0", 2, ""},
		{[]string{"CONTRIB/processor/x v1.90.0", "example.com/x v0.200.0", "go.opentelemetry.io/collectorx/y v0.200.0", "CORE/x v0.150.0"}, "v0.150.0", 5, ""},
		{[]string{"CORE/receiver/x v0.156.0"}, "v0.156.0", 2, "tested up to v0.155.0"},
		{[]string{"CORE/x latest", "CORE/y v${VERSION}", "CORE/z", "CONTRIB/x v0.0.0-20260401000000-0123456789ab"}, "", 0, "the version of OCB decides"},
	} {
		t.Run(c.gomods[0], func(t *testing.T) {
			report := checked(t, "receivers:\n  - gomod: "+strings.Join(c.gomods, "\n  - gomod: "))
			assert.Equal(t, c.release, report.Release)
			assert.Equal(t, c.line, report.ReleaseLine)
			if c.note == "" {
				assert.Empty(t, report.Notes)
			} else {
				assert.Contains(t, strings.Join(report.Notes, "\n"), c.note)
			}
		})
	}
}

func TestEachEndOfAWindowFits(t *testing.T) {
	for version, want := range map[string][2]Fit{
		"v0.139.9": {TooNew, TooNew},
		"v0.140.0": {Fits, TooNew},
		"v0.150.0": {Fits, Fits},
		"v0.155.3": {Fits, Fits},
		"v0.156.0": {Untested, Untested},
		"main":     {Unknown, Unknown},
	} {
		report := checked(t, "telemetry:\n  gomod: CORE/service "+version+"\ndist: {}")
		assert.Equal(t, want, [2]Fit{report.Components[0].Fit, report.Components[2].Fit}, version)
		assert.Equal(t, want[0] != TooNew, strings.Contains(report.Add, "extension/old"), version)
		assert.Equal(t, want[1] != TooNew, strings.Contains(report.Add, "internal/rules"), version)
		assert.Empty(t, report.Findings, version)
	}
}

func TestTheLinesToAddFollowTheFile(t *testing.T) {
	const old = "extensions:\n  - gomod: PACK/extension/old v0.7.0\n"
	for name, c := range map[string]struct{ config, path, target string }{
		"one folder down":     {"dist: {output_path: ./_build}", "./bulkhead", "../bulkhead"},
		"two folders down":    {"dist: {output_path: out/otelcol/}", "./bulkhead", "../../bulkhead"},
		"beside":              {"dist: {output_path: ../out}", "./bulkhead", "../otel/bulkhead"},
		"absolute":            {"dist: {output_path: /tmp/dist}", "./bulkhead", "/src/otel/bulkhead"},
		"temporary":           {"dist: {name: x}", "./bulkhead", "/src/otel/bulkhead"},
		"Windows":             {`dist: {output_path: .\out\x}`, "./bulkhead", "../../bulkhead"},
		"another clone":       {old + "    path: ../pack/extension/old/\ndist: {output_path: out}", "../pack", "../../pack"},
		"inside the clone":    {old + "    path: ./extension/old\ndist: {output_path: out}", ".", ".."},
		"an absolute clone":   {old + "    path: /opt/pack/extension/old\ndist: {output_path: out}", "/opt/pack", "/opt/pack"},
		"a clone in replaces": {old + "replaces:\n  - PACK/extension/old => ../v/extension/old\ndist: {output_path: out}", "./v", "../v"},
	} {
		t.Run(name, func(t *testing.T) {
			add := checked(t, c.config).Add
			assert.Contains(t, add, expand("processors:\n  - gomod: PACK/processor/new v0.7.0\n    path: "+c.path+"/processor/new\n"))
			assert.Contains(t, add, expand("replaces:\n  - PACK/internal/rules => "+c.target+"/internal/rules\n  - PACK/internal/store => "+c.target+"/internal/store\n"))
		})
	}
}

func TestReplacesStandForAPathThatOCBWouldMiswrite(t *testing.T) {
	for dist, c := range map[string]struct{ dir, target string }{
		"dist: {output_path: .}": {"/src", "./bulkhead/extension/old"},
		"dist: {name: x}":        {"/my files", `"/my files/bulkhead/extension/old"`},
	} {
		report, err := check("b.yaml", []byte(dist), Options{Version: "v0.7.0", Dir: c.dir}, testWindows[:1], 155)
		require.NoError(t, err)
		assert.Equal(t, expand("extensions:\n  - gomod: PACK/extension/old v0.7.0\nreplaces:\n  - PACK/extension/old => "+c.target+"\n"), report.Add)
	}
}

func TestWhatTheFileHasIsLeftOutAndItsIndentationKept(t *testing.T) {
	report := checked(t, `dist: {output_path: out}
extensions:
- gomod: PACK/extension/store v0.7.0
  path: bulkhead/extension/store
replaces:
    -   PACK/internal/store v0.7.0 => ../bulkhead/internal/store
`)
	assert.Empty(t, report.Findings)
	assert.Equal(t, expand(`extensions:
- gomod: PACK/extension/old v0.7.0
  path: ./bulkhead/extension/old
processors:
  - gomod: PACK/processor/new v0.7.0
    path: ./bulkhead/processor/new
replaces:
    - PACK/internal/rules => ../bulkhead/internal/rules
`), report.Add)
}

func TestAFileThatTakesTagsGetsNeitherPathsNorReplaces(t *testing.T) {
	report := checked(t, "extensions:\n  - gomod: PACK/extension/store v0.6.0\n  - gomod: PACK/extension/old v0.6.0\n  - gomod: CORE/x v0.150.0")
	assert.Empty(t, report.Findings)
	assert.Equal(t, expand("processors:\n  - gomod: PACK/processor/new v0.7.0\n"), report.Add)
	require.Len(t, report.Notes, 1)
	assert.Contains(t, report.Notes[0], `Line 2 has Bulkhead at "v0.6.0"`)
}

func TestThePrintedLinesPassTheCheckWhateverTheFolderIsCalled(t *testing.T) {
	for _, dir := range []string{"/src", "/my files", "/a: #b"} {
		for _, dist := range []string{"dist: {}\n", "dist: {output_path: ../a/b}\n"} {
			opts := Options{Version: "v0.7.0", Dir: dir}
			first, err := Check("b.yaml", []byte(dist), opts)
			require.NoError(t, err)
			second, err := Check("b.yaml", []byte(dist+first.Add), opts)
			require.NoError(t, err)
			assert.Empty(t, second.Findings)
			assert.Empty(t, second.Add)

			f, err := parse("b.yaml", []byte(dist+first.Add))
			require.NoError(t, err)
			r, _ := f.replacementOf("internal/rules")
			assert.Contains(t, r.folder, dir[1:]+"/bulkhead/internal/rules")
		}
	}
}

const faulty = `dist:
  output_path: ./out/otelcol
receivers:
  - gomod: CORE/receiver/otlpreceiver v0.145.0
  - gomod: PACK/extension/store v0.7.0
    path: ./bulkhead/extension/store
processors:
  - gomod: PACK/processor/new v0.7.0
    path: ./bulkhead/processor/new
replaces:
  - PACK/internal/store => ../bulkhead/internal/store
`

func TestFindingsHaveTheirLineReasonAndFix(t *testing.T) {
	var out strings.Builder
	require.NoError(t, checked(t, faulty).WriteText(&out))
	assert.Equal(t, expand(`b.yaml builds Collector v0.145.0 (line 4).

COMPONENT                          FIT       WINDOW                IN THE FILE
extension/old                      fits      v0.140.0 to v0.155.0  no
extension/store                    fits      v0.140.0 to v0.155.0  line 5
processor/new                      too new   v0.150.0 to v0.155.0  line 8

Add the components that you want to the lists of these names:

extensions:
  - gomod: PACK/extension/old v0.7.0
    path: ./bulkhead/extension/old

b.yaml:5: extension/store is listed under 'receivers', where it does not compile. [wrong_section]
  Fix: Move it to 'extensions'.

b.yaml:8: processor/new requires Collector v0.150.0, so Go would raise parts of this v0.145.0 build to that. [component_too_new]
  Fix: Move OCB and the gomod lines of core and contrib to v0.150.0 or later, or remove the component.

b.yaml:8: processor/new comes from a folder and needs internal/rules, which Go would try to download. [replace_missing]
  Fix: Add to 'replaces': PACK/internal/rules => ../../bulkhead/internal/rules

b.yaml:11: Go follows ../bulkhead/internal/store from dist.output_path, ./out/otelcol, and that does not lead to ./bulkhead/internal/store. [replace_misplaced]
  Fix: Change it to: PACK/internal/store => ../../bulkhead/internal/store
`), out.String())
}

func TestReplacesAreJudgedOnlyWhereTheFileTells(t *testing.T) {
	const store = "dist: {output_path: out}\nextensions:\n  - gomod: PACK/extension/store v0.7.0\n"
	for config, want := range map[string][]string{
		store + "replaces: [PACK/extension/store => ../b/extension/store]":                                {"3 replace_missing"},
		store + "    path: b/extension/store\nreplaces: [PACK/internal/store => /b/internal/store]":       nil,
		store + "    path: b/extension/store\nreplaces: [PACK/internal/store => example.com/fork v1.0.0]": nil,
		store + "    path: copies/store\nreplaces: [PACK/internal/store => ../copies/internal]":           nil,
	} {
		assert.Equal(t, want, findings(checked(t, config)), config)
	}
}

func TestAFileAsPeopleSaveItGivesTheSameReport(t *testing.T) {
	want := checked(t, faulty)
	assert.Equal(t, want, checked(t, strings.ReplaceAll(faulty, "\n", " \r\n")))
	assert.Equal(t, want, checked(t, faulty+"exporters:\nconnectors: []\n---\nother: document\n"))

	merged := checked(t, "x-base: &base\n  gomod: CORE/x v0.150.0\nreceivers:\n  - <<: *base\nexporters:\n  - *base\n")
	assert.Equal(t, "v0.150.0", merged.Release)
}

func TestJSONFields(t *testing.T) {
	report := checked(t, faulty)
	report.Components = report.Components[2:]
	report.Findings = []Finding{{Line: 1, Check: "c", Reason: "r", Fix: "f"}}
	report.Add = "a"
	data, err := json.Marshal(report)
	require.NoError(t, err)
	assert.JSONEq(t, expand(`{"file": "b.yaml", "release": "v0.145.0", "release_line": 4, "add": "a", "notes": [],
		"components": [{"module": "PACK/processor/new", "fit": "too_new", "oldest": "v0.150.0", "newest": "v0.155.0", "line": 8}],
		"findings": [{"line": 1, "check": "c", "reason": "r", "fix": "f"}]}`), string(data))
}

func TestTheFilesTextCannotSteerATerminal(t *testing.T) {
	var out strings.Builder
	require.NoError(t, checked(t, strings.Replace(faulty, "./out/otelcol", `"./out/\e[2J"`, 1)).WriteText(&out))
	assert.Contains(t, out.String(), "[2J")
	assert.NotContains(t, out.String(), "\x1b")
}

func TestOtherFilesAreNotBuilderConfigs(t *testing.T) {
	for _, other := range []string{"", "# nothing", "a: [", "- dist", "receivers:\n  otlp:\nservice: {}", "dist: x\nservice: {}", "dist: &a [*a]"} {
		assert.False(t, Is([]byte(other)), other)
	}
}

func TestBadItemsAreRefusedByTheirLine(t *testing.T) {
	for config, want := range map[string]string{
		"dist: {}\nreceivers:\n  - example.com/x v1.0.0": `b.yaml:3: this item of 'receivers' needs a line such as "gomod: MODULE VERSION"`,
		"dist: {}\nexporters:\n  - gomod:\n":             "b.yaml:3: this item of 'exporters'",
		"dist: {}\nreplaces:\n  - example.com/x ../x":    "b.yaml:3: an item of 'replaces' must read",
		"dist: {}\ndist: {}":                             "line 2",
	} {
		_, err := Check("b.yaml", []byte(config), Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestThePrintedLinesAreTheREADMEs(t *testing.T) {
	readme, err := os.ReadFile("../../../../README.md")
	require.NoError(t, err)
	version := regexp.MustCompile(`gomod: ` + pack + `\S+ (\S+)`).FindSubmatch(readme)
	require.NotNil(t, version)

	report, err := Check("b.yaml", []byte("dist: {output_path: ./_build}"), Options{Version: string(version[1]), Dir: "/src"})
	require.NoError(t, err)
	assert.Contains(t, regexp.MustCompile(` #.*`).ReplaceAllString(string(readme), ""), "```yaml\n"+report.Add+"```")
}
