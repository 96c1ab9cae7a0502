// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../../../.."

func readFromCheckout(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(checkout, name))
	require.NoError(t, err)
	return string(data)
}

func TestEachComponentHasAWindow(t *testing.T) {
	var components, listed []string
	for _, class := range []string{"extension", "receiver", "processor", "connector"} {
		entries, err := os.ReadDir(filepath.Join(checkout, class))
		require.NoError(t, err)
		for _, entry := range entries {
			components = append(components, path.Join(class, entry.Name()))
		}
	}
	for _, w := range windows {
		listed = append(listed, w.module)
	}
	assert.ElementsMatch(t, components, listed)
}

// One careless "go get" raises a go.mod, and with it the build of each user.
func TestEachGoModRequiresTheOldestReleaseOfItsWindow(t *testing.T) {
	requirement := regexp.MustCompile(`(?m)^(?:require |\t)(\S+) (v\S+)`)
	for _, w := range windows {
		var highest release
		var internal []string
		for _, m := range requirement.FindAllStringSubmatch(readFromCheckout(t, w.module+"/go.mod"), -1) {
			highest = max(highest, module{name: m[1], version: m[2]}.release())
			if folder, ours := strings.CutPrefix(m[1], pack); ours {
				internal = append(internal, folder)
			}
		}
		assert.Equal(t, w.oldest, highest, w.module)
		assert.ElementsMatch(t, w.internal, internal, w.module)
	}
}

func TestTheDocsAndCIHaveTheSameWindows(t *testing.T) {
	assert.Contains(t, readFromCheckout(t, "Makefile"), fmt.Sprintf("\nCOLLECTOR := %s\n", newestTested))
	table := readFromCheckout(t, "docs/install.md")
	for _, w := range windows {
		class, folder := path.Split(w.module)
		class = path.Clean(class)
		assert.Contains(t, table, fmt.Sprintf("| `%s` %s | %s | %s |", strings.TrimSuffix(folder, class), class, w.oldest, newestTested))
	}
}
