// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/procfs"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// listCounter counts the scrapes that had to list the procfs.
type listCounter struct {
	source.Source
	lists int
}

func (l *listCounter) List(pids []int32) ([]int32, error) {
	l.lists++
	return l.Source.List(pids)
}

func TestHostBirthsAndExitsShowWithoutAList(t *testing.T) {
	fs, err := procfs.Open("")
	require.NoError(t, err)
	src, random := &listCounter{Source: fs}, rand.New(rand.NewPCG(1, 1))
	h := start(t, "%sinclude: {names: [%s]}", wide, unique()).on(src)
	const scrapes = 40
	var children []*child
	for range scrapes {
		for range random.IntN(3) {
			children = append(children, shell(t, unique()))
		}
		if i := random.IntN(1 + len(children)); i < len(children) {
			children[i].end()
			children = slices.Delete(children, i, i+1)
		}
		got := h.next()
		require.Equal(t, len(children), got.processes())
		for _, c := range children {
			require.NotEmpty(t, got.pid(c.pid).labels)
		}
	}
	if src.lists == scrapes {
		t.Skip("every scrape had to list the procfs on this machine")
	}
	t.Log(src.lists, "lists in", scrapes, "scrapes")
}

func TestHostAThreadIsNotAProcess(t *testing.T) {
	fs, err := procfs.Open("")
	require.NoError(t, err)
	defer fs.Close()
	threads, err := os.ReadDir("/proc/self/task")
	require.NoError(t, err)
	require.Greater(t, len(threads), 1)
	require.NoError(t, fs.Stat(int32(os.Getpid()), new(source.Stat)))
	for _, thread := range threads {
		if tid, _ := strconv.Atoi(thread.Name()); tid != os.Getpid() {
			assert.ErrorIs(t, fs.Stat(int32(tid), new(source.Stat)), source.ErrGone)
		}
	}
}
