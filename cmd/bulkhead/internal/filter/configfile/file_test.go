// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseNamesTheCauseAndTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":            "c.yaml: the file is empty",
		"```yaml\na: 1\n":        "c.yaml:1: found character that cannot start any token",
		"\n- a\n":                "c.yaml:2: not a Collector config",
		"a: 1\nb:\n\tc: 2\n":     "c.yaml:3: found character that cannot start any token; is the line indented with a tab",
		"a: 1\nb: 2\na: 3\n":     `c.yaml:3: mapping key "a" already defined at line 1`,
		"a: 1\n---\nb: 2\n":      "c.yaml:3: a second YAML document",
		"a: 1\r\nb: gr\xf6\xdfe": "c.yaml:2: the text is not UTF-8",
		"a: 1\nb: \x1b[0m":       "c.yaml:2: YAML does not allow the control character U+001B",
		"a: 1\n# *x\nb: *x\n":    "c.yaml:3: unknown anchor 'x'",
		"a: &x [*x]\n":           "anchor 'x' value contains itself",

		"a: 1\nb: \"service:\\n  pipelines: {}\"":                        "c.yaml:2: the config is in a quoted or folded string",
		"a: 1\nb: |\n  service:\n    pipelines: {}\n    pipelines: {}\n": `c.yaml:5: mapping key "pipelines" already defined at line 4`,
	} {
		_, err := Parse("c.yaml", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestAMappingHasUpTo5000Keys(t *testing.T) {
	var keys strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&keys, "  k%d: 1\n", i)
	}
	_, err := Parse("c.yaml", []byte("a:\n"+keys.String()))
	require.NoError(t, err)

	_, err = Parse("c.yaml", []byte("a:\n"+keys.String()+"  one_more: 1\n"))
	require.EqualError(t, err, "c.yaml:2: this mapping has more than the limit of 5000 keys")
	_, err = Parse("c.yaml", []byte("a: |\n  service: {pipelines: {}}\n"+keys.String()))
	require.EqualError(t, err, "c.yaml:2: this mapping has more than the limit of 5000 keys")
}

func TestTemplateGetsAMessageThatSaysToRenderIt(t *testing.T) {
	for text, line := range map[string]string{
		"{{- if .Values.enabled }}\nkind: ConfigMap\n{{- end }}\n":                                "1",
		"kind: ConfigMap\nmetadata:\n  name: {{ include \"name\" . }}\n":                          "3",
		"kind: ConfigMap\ndata:\n  a: |\n    {{- include \"config\" . | nindent 4 }}\n":           "4",
		"kind: ConfigMap\ndata:\n  a: |\n    service:\n      {{- if .x }}\n      pipelines: {}\n": "5",
		"receivers:\n  a: {interval: {{.Interval}}}\nservice: {pipelines: {}}\n":                  "2",
	} {
		_, err := Parse("c.yaml", []byte(text))
		require.ErrorContains(t, err, "c.yaml:"+line+`: the "{{" here looks like a template; render it first`, text)
	}

	const braces = "a: '{{ .Name }}' # {{ too }}\nservice: {pipelines: {}}\n"
	_, err := Parse("c.yaml", []byte(braces))
	require.NoError(t, err)
	_, err = Parse("c.yaml", []byte(braces+"a: 2"))
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "template")
}

func TestOnlyCommentsAreComments(t *testing.T) {
	f, err := Parse("c.yaml", []byte(`# 1
é: a#b # 2
b: &x "a \" # b" # 3
c: 'it''s # b'
d: | # 4
  # text
  more # text
# 5
e: [a, # 6
  b]
`))
	require.NoError(t, err)
	var texts []string
	for _, c := range f.comments {
		texts = append(texts, c.Text)
	}
	assert.Equal(t, []string{"# 1", "# 2", "# 3", "# 4", "# 5", "# 6"}, texts)
}

func TestEdit(t *testing.T) {
	keep, remove := Change{}, Change{Remove: true}
	replace, add := Change{Remove: true, Add: []string{"x", "y"}}, Change{Add: []string{"x: 1"}}
	for _, c := range []struct {
		text    string
		changes []Change
		want    string
	}{
		{"k: [a, b, c]", []Change{remove, replace, keep}, "k: [x, y, c]"},
		{"k: [a, b, c]", []Change{keep, remove, remove}, "k: [a]"},
		{"k: [ a , b ]", []Change{remove, remove}, "k: [  ]"},
		{"k: [\n  a,\n  b, # why\n  c,\n]", []Change{remove, remove, keep}, "k: [\n   # why\n  c,\n]"},
		{"k: {a: [1, # why\n  2], b: , c: {}}", []Change{remove, remove, add}, "k: { # why\n     c: {}, x: 1}"},
		{"k:\n- a # why\n-\n  b\n- c\n", []Change{remove, replace, keep}, "k:\n# why\n- x\n- y\n- c\n"},
		{"k:\n  a:\n\n  b: |\n    # text\n\n  c: 1\n", []Change{keep, remove, keep}, "k:\n  a:\n\n  c: 1\n"},
		{"k:\n  a: &n\n  b: !!str\n    c", []Change{remove, add}, "k:\n  b: !!str\n    c\n  x: 1\n"},
	} {
		f, err := Parse("c.yaml", []byte(c.text))
		require.NoError(t, err)
		f.Edit(Lookup(f.Configs[0].Root, "k"), c.changes)
		assert.Equal(t, c.want, string(f.Bytes()), c.text)
	}
}

func TestLookupFollowsMerges(t *testing.T) {
	f, err := Parse("c.yaml", []byte("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"))
	require.NoError(t, err)
	for key, want := range map[string]string{"x": "3", "y": "1", "z": "2"} {
		assert.Equal(t, want, Lookup(f.Configs[0].Root, "c", key).Value)
	}
	assert.Nil(t, Lookup(f.Configs[0].Root, "c", "x", "deeper"))
}
