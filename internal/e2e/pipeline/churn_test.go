// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package pipeline

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// churn starts a real process every 250 ms until the test ends. Each holds up to 8 MiB, and
// lives either a moment or up to a minute. It burns a little CPU at once, and again each second.
func churn(t *testing.T) {
	const script = `
held=$(head -c "$1" /dev/zero | tr '\0' x)
burn() { i=0; while [ $i -lt "$1" ]; do i=$((i+1)); done; }
burn "$2"; for _ in $(seq "$3"); do sleep 1; burn $(($2 / 10)); done`
	shells := make([]string, 80)
	for i := range shells {
		shells[i] = rig.Renamed(t, "sh", fmt.Sprintf("churn-%d", i))
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		rng := rand.New(rand.NewPCG(1, 1))
		for tick := time.Tick(250 * time.Millisecond); t.Context().Err() == nil; <-tick {
			life := rng.IntN(2) * rng.IntN(60)
			cmd := groupCommand(t.Context(), shells[rng.IntN(len(shells))], "-c", script, "churn",
				fmt.Sprint(1<<(16+rng.IntN(8))), fmt.Sprint(rng.IntN(20000)), fmt.Sprint(life))
			running.Go(func() {
				if err := cmd.Run(); t.Context().Err() == nil {
					assert.NoError(t, err)
				}
			})
		}
	})
}

// groupCommand is a command whose children end with it when ctx does.
func groupCommand(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
