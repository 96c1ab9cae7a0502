// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package schema

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func TestExamplesAndDocsFitTheSchemas(t *testing.T) {
	texts := map[string]string{}
	err := fs.WalkDir(os.DirFS(filepath.Join(rig.Root(t), "examples")), ".", func(name string, _ fs.DirEntry, err error) error {
		if filepath.Ext(name) == ".yaml" {
			texts["examples/"+name] = rig.Example(t, name)
		}
		return err
	})
	require.NoError(t, err)
	for name, setup := range rig.ConfigsInDocs(t, rig.Root(t)) {
		texts[name] = setup.Overlay
	}

	forEachComponent(t, func(t *testing.T, s subject) {
		found := 0
		for name, text := range texts {
			for _, config := range s.configsInText(t, text) {
				found++
				dropUnset(config)
				require.NoError(t, s.validator.Validate(config), name)
			}
		}
		assert.Positive(t, found)
		t.Log(found, "configs")
	})
}

func (s subject) configsInText(t *testing.T, text string) []map[string]any {
	var configs []map[string]any
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return configs
		}
		require.NoError(t, err)
		configs = append(configs, s.configsIn(t, document)...)
	}
}

// configsIn finds the component's instances at any depth, and in the text of a ConfigMap.
func (s subject) configsIn(t *testing.T, value any) []map[string]any {
	if text, ok := value.(string); ok && strings.Contains("\n"+text, "\n"+s.section+":") {
		return s.configsInText(t, text)
	}
	var configs []map[string]any
	parent, _ := value.(map[string]any)
	instances, _ := parent[s.section].(map[string]any)
	for id, instance := range instances {
		if name, _, _ := strings.Cut(id, "/"); name == s.factory.Type().String() {
			config, _ := instance.(map[string]any)
			configs = append(configs, config)
		}
	}
	for _, child := range parent {
		configs = append(configs, s.configsIn(t, child)...)
	}
	return configs
}

var wholeReference = regexp.MustCompile(`^\$\{[^}]*\}$`)

// dropUnset removes what a schema cannot judge: a null, which the collector takes as no value, and a
// reference such as ${env:LIMIT}, whose type is known only once it is expanded.
func dropUnset(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropUnset(item)
		}
	case map[string]any:
		for key, child := range value {
			if text, _ := child.(string); child == nil || wholeReference.MatchString(text) {
				delete(value, key)
			}
			dropUnset(child)
		}
	}
}
