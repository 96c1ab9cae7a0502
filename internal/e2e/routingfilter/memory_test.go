// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValidateOfTwentyThousandPatternsStaysSmall(t *testing.T) {
	const limit = 400 << 20
	var conditions []string
	for i := range 20_000 {
		conditions = append(conditions, fmt.Sprintf(`IsMatch(metric.name, "^web%d-[0-9][0-9][0-9]$")`, i))
	}
	setup := withRules(t, 1, []any{yaml{"name": "hosts", "action": "drop", "conditions": conditions}})
	var validate *exec.Cmd
	setup.Adjust = func(cmd *exec.Cmd) {
		cmd.Args = slices.Insert(cmd.Args, 1, "validate")
		validate = cmd
	}
	process := setup.Launch(t)
	process.KillAtRSS(limit)
	<-process.Done()
	require.NoError(t, process.Wait(), "it is killed at %d MiB: %s", limit>>20, process.Log())
	t.Logf("peak RSS: %d MiB", validate.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
}
