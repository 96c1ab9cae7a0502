// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

const goodFile = `- name: errors
  action: keep
  conditions:
    - log.severity_number >= SEVERITY_NUMBER_ERROR
- name: tenants
  action: limit
  limit:
    per_second: 10
    by:
      - resource.attributes["tenant"]
  conditions: ["true"]
`

// compileFile takes the folder out of the errors.
func compileFile(t *testing.T, content string) (*rules.Table, string) {
	dir := t.TempDir()
	path := filepath.Join(dir, "rules.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	table, err := compile(rules.Logs, "", rules.FilterTable{RulesFile: path})
	if err != nil {
		return nil, strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), "")
	}
	return table, ""
}

func TestRulesFileAsPeopleSaveIt(t *testing.T) {
	want := mustCompile(t, rules.Logs, keep("errors", "log.severity_number >= SEVERITY_NUMBER_ERROR"),
		limited("tenants", rules.LimitConfig{PerSecond: 10, By: []string{`resource.attributes["tenant"]`}}, "true")).Rules()
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + goodFile)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"clean":            goodFile,
		"Windows":          "\uFEFF" + strings.ReplaceAll(goodFile, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"no final newline": strings.TrimSpace(goodFile),
		"markers":          "# Rules\n---\n" + goodFile + "...\n",
		"empty document":   goodFile + "---\n",
		"indented":         "  " + strings.ReplaceAll(goodFile, "\n", "\n  "),
	} {
		table, problem := compileFile(t, content)
		require.Empty(t, problem, name)
		assert.Equal(t, want, table.Rules(), name)
	}
	table, _ := compileFile(t, "[]")
	assert.Empty(t, table.Rules())
}

func TestBadRulesFileIsRefusedByItsLine(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(goodFile, from, to, 1) }
	for want, content := range map[string]string{
		`'logs::rules_file': rules.yaml: the file is empty`:                                       "# nothing\n",
		`'logs::rules_file': rules.yaml: line 1: the file must hold only the list`:                "rules:\n" + goodFile,
		`'logs::rules_file': rules.yaml: line 13: a second YAML document`:                         goodFile + "---\n" + goodFile,
		`'logs::rules_file': rules.yaml: line 12: a rule must be a map`:                           goodFile + "- na",
		`rules.yaml: line 1: not valid YAML: found character that cannot start`:                   "```yaml\n" + goodFile,
		`rules.yaml: line 11: not valid YAML: did not find expected '-'`:                          edit(`  conditions: [`, ` conditions: [`),
		`rules.yaml: line 6: not valid YAML: found a tab`:                                         edit("  action: limit", "\taction: limit"),
		`rules.yaml: line 5: not valid YAML: invalid`:                                             edit("tenants", "d\xe9bogage"),
		`rules.yaml: line 12: not valid YAML: control characters`:                                 goodFile + "\x00\x00",
		`rules.yaml: line 8: not valid YAML: unknown anchor`:                                      edit("10", "*rate"),
		`'logs::rules_file': rules.yaml: line 11: not valid YAML: `:                               goodFile[:len(goodFile)-4],
		`line 3: mapping key "action" already defined`:                                            edit("action: keep\n", "action: keep\n  action: drop\n"),
		`larger than the limit of 16 MiB`:                                                         strings.Repeat("#", 16<<20+1),
		`rules.yaml:2: 'logs::rules::0::actoin' (rule "errors"): has invalid keys: actoin`:        edit("action", "actoin"),
		`rules.yaml:2: 'logs::rules::0::pipelines' (rule "errors"): has invalid keys: pipelines`:  edit("action: keep", "pipelines: [logs]"),
		`rules.yaml:8: 'logs::rules::1::limit::rate' (rule "tenants"): has invalid keys: rate`:    edit("per_second", "rate"),
		`rules.yaml:8: 'logs::rules::1::limit::per_second' (rule "tenants"): expected type`:       edit("10", "ten"),
		`rules.yaml:11: 'logs::rules::1::conditions::0' (rule "tenants"): expected type 'string'`: edit(`"true"`, "true"),
		`rules.yaml:4: 'logs::rules::0::conditions::0' (rule "errors"): column `:                  edit(">=", "=>"),
		`rules.yaml:10: 'logs::rules::1::limit::by::0' (rule "tenants"): must be an OTTL value`:   edit("resource.", ""),
		`rules.yaml:5: 'logs::rules::1::conditions' (rule "tenants"): a rule needs at least one`:  edit(`  conditions: ["true"]`, ""),
		"rules.yaml:10: 'logs::rules::1::limit::by::0' (rule \"tenants\"): `${…}` is not":         edit(`"tenant"`, `"${env:KEY}"`),
		"rules.yaml:1: 'logs::rules::0::name' (rule \"${NAME}\"): `${…}` is not":                  edit("errors", "${NAME}"),
	} {
		_, problem := compileFile(t, content)
		assert.Contains(t, problem, want)
	}
}

// The decoder would write a message for each pair of equal keys, which for a large file is more than a collector's memory.
func TestRulesFileWithManyKeysGetsOneMessage(t *testing.T) {
	_, problem := compileFile(t, "- name: a\n"+strings.Repeat("  action: drop\n", 100))
	assert.Equal(t, `'logs::rules_file': rules.yaml: line 3: mapping key "action" already defined at line 2`, problem)

	var keys strings.Builder
	for i := range 5001 {
		fmt.Fprintf(&keys, "    k%d: 1\n", i)
	}
	_, problem = compileFile(t, "- limit:\n"+keys.String())
	assert.Equal(t, `'logs::rules_file': rules.yaml: line 2: this mapping has more than the limit of 5000 keys`, problem)
}

func TestRulesFileMustBeAFileAndStandAlone(t *testing.T) {
	for want, table := range map[string]rules.FilterTable{
		"missing.yaml":                   {RulesFile: "missing.yaml"},
		"is not a regular file":          {RulesFile: t.TempDir()},
		"a table has either this or `ru": {RulesFile: "missing.yaml", Rules: []rules.Rule{drop("r", "true")}},
	} {
		_, err := compile(rules.Logs, "", table)
		require.ErrorContains(t, err, "'logs::rules_file': ")
		assert.ErrorContains(t, err, want)
	}
}
