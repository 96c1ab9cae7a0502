// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package report

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAQuotedWordSurvivesTheShell(t *testing.T) {
	for _, word := range []string{"", "plain", "two words", "it's", `$HOME "x" \ * ; #`, "$(echo no)", "~"} {
		out, err := exec.Command("sh", "-c", "printf '[%s]' "+quote(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+word+"]", string(out))
	}
}
