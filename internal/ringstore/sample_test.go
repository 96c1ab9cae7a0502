// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const noLimit = 1 << 30

var epoch = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC).UnixNano()

// sampleProcess sets every field. The fixture holds these records, so they must not change.
func sampleProcess(id uint64) Process {
	n := int64(id)
	seen := epoch + n*int64(time.Hour)
	p := Process{HostKey: 0xa0 + id%3, State: State{
		ID: id, WorkloadKey: 0xb000 + id, Key: 0xc0ffee << (id % 40),
		Seen: seen, Cadence: int64(15 * time.Second), Tick: n * int64(time.Minute),
		Born: epoch, Since: seen - 1000, Decided: seen - 2000, Kept: seen - 3000,
		RuleKey: uint32(id), ArmKey: 7, Ring: uint8(id % Rings), Want: uint8(id % 2), Usage: 4,
		Reason: Reason(id % Reasons), Basis: ReasonUsage, Present: id%4 != 0, OverRule: id%5 == 0,
		CPU:      [CPUModes]Counter{{At: seen, Seconds: 12.5, Rate: 0.25, Rated: true}, {At: seen - 1, Seconds: 3}},
		Memory:   Level{At: seen, Bytes: float32(n << 20)},
		Past:     [3]Stay{{Since: epoch + 5, Ring: 2}, {Since: epoch, Ring: 3}},
		Baseline: Baseline{CoresHour: 0.5, CoresDay: 0.125, BytesHour: 1 << 20, BytesDay: 1 << 21},
		Floors:   Floors{Closes: seen + 600, Window: n, Growth: 1024, Peak: uint32(id) * 10, Suspect: 1 << (id % uint64(Scales))},
	}}
	p.Host = fmt.Sprint("host-", id%3)
	p.Workload = fmt.Sprint("\x00\x00worker-", id, "\x00röot")
	p.Instance = fmt.Sprint(1000 + id)
	p.Rule = "databases"
	for i := range p.Floors.Scales {
		t := &p.Floors.Scales[i]
		t.Open = uint32(1000 * i)
		t.Len = uint8((id + uint64(i)) % (Windows + 1))
		for j := range t.Len {
			t.Low[j] = uint32(id) * uint32(j+1) * 9
			t.Span[j] = j + 1
		}
	}
	return p
}

func sample(processes uint64) *Contents {
	c := &Contents{Experiments: []Experiment{
		{Name: "first", State: Stopped, Start: epoch, End: epoch + 10, Seen: epoch + 10, Arms: []Arm{{Name: "all", Key: 3, Weight: 1}}},
		{Name: "second", State: Running, Start: epoch + 20, End: epoch + 90, Seen: epoch + 30, Arms: []Arm{
			{Name: "control", Key: 7, Weight: 90, Processes: 9, PointsIn: 1 << 40, PointsOut: 1 << 40},
			{Name: "lean", Key: 8, Weight: 10, Processes: 1, PointsIn: 800, PointsOut: 100},
		}},
	}}
	for id := uint64(1); id <= processes; id++ {
		p := sampleProcess(id)
		c.Processes = append(c.Processes, p)
		if id%4 == 0 {
			c.Workloads = append(c.Workloads, Workload{
				ID: id, Key: p.WorkloadKey, Seen: p.Seen, Tick: p.Tick, ArmKey: 8, Ring: 2, Windows: 9, Baseline: p.Baseline, Host: p.Host, Workload: p.Workload,
			})
		}
	}
	return c
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "rings.db") }

func mustOpen(t *testing.T, path string) (*Store, *Contents) {
	t.Helper()
	store, contents, err := Open(path, noLimit)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store, contents
}

func mustRead(t *testing.T, path string) *Contents {
	t.Helper()
	contents, err := Read(path)
	require.NoError(t, err)
	return contents
}

// writeFile stores the contents over an older version of each process, so that the free pages hold outdated records.
func writeFile(t *testing.T, c *Contents) (path string, file []byte) {
	t.Helper()
	path = tempPath(t)
	store, _ := mustOpen(t, path)
	var outdated Changes
	for _, p := range c.Processes {
		p.Seen--
		outdated.Processes = append(outdated.Processes, p)
	}
	require.NoError(t, store.Write(&outdated))
	require.NoError(t, store.Write(&Changes{Processes: c.Processes, Workloads: c.Workloads, Experiments: c.Experiments}))
	// Both meta pages now lead to the same records.
	require.NoError(t, store.Write(&Changes{}))
	require.NoError(t, store.Close())
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	return path, file
}
