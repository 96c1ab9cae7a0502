// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package ringclassifierprocessor

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Windows does not remove a file that is open.
func TestARemovedFileIsWrittenAgain(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := classifiedHost(r)
		r.start()
		require.NoError(t, os.Remove(r.cfg.State.Path))
		r.scrapeFor(time.Minute, all...)
		requireRecovery(r, all)
	})
}
