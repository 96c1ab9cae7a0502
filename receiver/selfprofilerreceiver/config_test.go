// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValidateNamesEveryBadKey(t *testing.T) {
	err := (&Config{Profiles: []string{"heap", "memory"}, PollInterval: -1}).Validate()
	for _, want := range []string{"'directory' must", "'profiles::1' must", `not "memory"`, "'poll_interval' must"} {
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, (&Config{}).Validate(), "'profiles' must")
	require.NoError(t, config("somewhere").Validate())
}
