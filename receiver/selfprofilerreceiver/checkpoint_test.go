// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

func TestOnlyOurOwnCheckpointIsReplaced(t *testing.T) {
	const runs = `{"run-20260301T030000.000Z-ec597588":`
	for name, tt := range map[string]struct {
		content  string
		replaced bool
	}{
		"cut short":        {`{"format":1,"ru`, true},
		"empty":            {"", true},
		"damaged within":   {`{"format":1,"runs":` + runs + `null}}`, true},
		"saved by editor":  {"\uFEFF{\r\n  \"runs\": " + runs + "{}},\r\n  \"format\": 1\r\n}\r\n", true},
		"newer":            {`{"format":2,"runs":[]}`, false},
		"other JSON":       {`{"runs":null}`, false},
		"JSON much alike":  {`{"format":1,"runs":{"nightly":{}}}`, false},
		"YAML":             {"receivers:\n  otlp:\n", false},
		"a file of zeroes": {strings.Repeat("\x00", 4096), false},
	} {
		for _, file := range []string{"c.json", "c.json.tmp"} {
			t.Run(name+"/"+file, func(t *testing.T) {
				bubble(t, func(t *testing.T, dir string) {
					take(storetest.Start(t, dir, 0), 1)
					path := filepath.Join(dir, file)
					require.NoError(t, os.WriteFile(path, []byte(tt.content), 0o600))
					cfg := config(dir)
					cfg.CheckpointFile = filepath.Join(dir, "c.json")
					h := start(t, cfg, nil)
					assert.Len(t, h.after(time.Minute), 1)
					h.stop()
					repeats := start(t, cfg, nil).after(time.Minute)
					if tt.replaced {
						assert.Empty(t, repeats)
						return
					}
					assert.Len(t, repeats, 1)
					assert.InDelta(t, 1.5, h.logs.Len(), 0.5, "a warning or two, not one for each poll")
					content, err := os.ReadFile(path)
					require.NoError(t, err)
					assert.Equal(t, tt.content, string(content))
				})
			})
		}
	}
}

func TestACheckpointThatCannotBeWrittenCostsOnlyRepeats(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		take(storetest.Start(t, dir, 0), 1)
		cfg := config(dir)
		cfg.CheckpointFile = filepath.Join(dir, "file", "c.json")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
		h := start(t, cfg, nil)
		assert.Len(t, h.after(time.Minute), 1)
		assert.Equal(t, 1, h.logs.FilterMessageSnippet("cannot be saved").Len())

		require.NoError(t, os.Remove(filepath.Join(dir, "file")))
		h.after(time.Minute)
		h.stop()
		assert.Empty(t, start(t, cfg, nil).after(time.Minute))
	})
}

func TestTheCheckpointForgetsDeletedRuns(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		id := storetest.Leak(t, dir, 0, storetest.SpanMetrics).ID()
		h := start(t, config(dir), nil)
		mentions := func() bool {
			c := newCheckpoint(filepath.Join(dir, "checkpoint-selfprofiler.json"))
			require.NoError(t, c.load())
			_, ok := c.runs[id]
			return ok
		}
		require.True(t, mentions())
		require.NoError(t, os.RemoveAll(filepath.Join(dir, id)))
		h.after(time.Minute)
		assert.False(t, mentions())
	})
}

// The fixture is as v0.1.0 wrote it.
func TestCheckpointFormat1StaysReadable(t *testing.T) {
	const dead, alive = "run-20260301T030000.000Z-ec597588", "run-20260301T030500.000Z-bd24e3bf"
	c := newCheckpoint(filepath.Join("testdata", "checkpoint-format1.json"))
	require.NoError(t, c.load())
	assert.Equal(t, map[string]*progress{dead: {Through: 2, From: 3}, alive: {Through: 1}}, c.runs)
}

func TestTheMarksOfAnEarlierVersionAreKept(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		run := storetest.Start(t, dir, 0)
		take(run, 1, 2, 3, 4, 5)
		run.Kill()
		path := filepath.Join(dir, "checkpoint-selfprofiler.json")
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"format":1,"runs":{%q:{"through":2,"from":4}}}`, run.ID()), 0o600))
		assert.Equal(t, []string{"instance-00 killed heap 3"}, start(t, config(dir), nil).after(time.Minute))

		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.JSONEq(t, fmt.Sprintf(`{"format":1,"runs":{%q:{"through":5,"from":4,"last_heap":5}}}`, run.ID()), string(content))
	})
}
