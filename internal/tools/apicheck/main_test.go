// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// checkout writes a public package that has an alias of an internal type. It applies the
// replacements, given as old and new text in turn, to the names and the contents of the files.
func checkout(t *testing.T, replacements ...string) string {
	replacer := strings.NewReplacer(replacements...)
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"filter/go.mod": "module " + repository + `filter
			go 1.26.0
			require example.com/conf v1.1.0 // required
			replace example.com/conf v1.0.0 => ../testdata/older
			replace example.com/conf v1.1.0 => ../testdata/newer`,
		"testdata/older/go.mod":           "module example.com/conf",
		"testdata/older/conf.go":          "package conf\ntype Conf struct{}",
		"testdata/newer/go.mod":           "module example.com/conf\ngo 1.26.0",
		"testdata/newer/conf.go":          "package conf\nimport \"example.com/conf/internal\"\ntype Conf = internal.Conf",
		"testdata/newer/internal/conf.go": "package internal\ntype Conf struct{}",
		"filter/sub/sub.go":               "package sub",
		"filter/config.go": `package filter
			import "` + repository + `filter/internal/rules"
			import "example.com/conf"
			func Unmarshal(*conf.Conf) {}
			type Config = rules.Table[rules.Rule]
			func NewFactory() {}`,
		"filter/internal/rules/table.go": `package rules
			import "` + repository + `filter/internal/rules/action"
			type Table[T any] struct{ Rules []T }
			type Rule struct{ Name string; Action action.Action }
			func (Rule) Validate() error { return nil }
			type Engine struct{ Size int }`,
		"filter/internal/rules/action/action.go": "package action\ntype Action string",
	} {
		files[replacer.Replace(name)] = &fstest.MapFile{Data: []byte(replacer.Replace(text))}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOnlyWhatBreaksAUserIsReported(t *testing.T) {
	released := checkout(t)
	for _, tc := range []struct {
		name, from, to string
		want           []string
	}{
		{"an internal package moves", "rules", "config", nil},
		{"an internal type is renamed", "Table", "List", nil},
		{"a type that users cannot reach changes", "Size", "Length", nil},
		{"a field is added", "Name string;", "Name, Note string;", nil},
		{"a dependency is lowered to before it moved a type", "v1.1.0 // required", "v1.0.0", nil},
		{"a parameter changes", "*conf.Conf", "conf.Conf", []string{"filter: Unmarshal: changed from func(*example.com/conf.Conf) to func(example.com/conf.Conf)"}},
		{"a function goes", "NewFactory", "New", []string{"filter: NewFactory: removed"}},
		{"a field goes", "Name", "Title", []string{"filter: Rule.Name: removed"}},
		{"a field of a generic type goes", "Rules", "All", []string{"filter: Table.Rules: removed"}},
		{"a method goes", "Validate", "Check", []string{"filter: ./internal/rules.Rule.Validate: removed"}},
		{"a type two packages down changes", "Action string", "Action int", []string{"filter: Action: changed from string to int"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := incompatibleChanges(released, checkout(t, tc.from, tc.to))
			if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
