// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/procfs"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// listCounter counts how often the procfs is listed.
type listCounter struct {
	source.Source
	lists int
}

func (l *listCounter) List(pids []int32) ([]int32, error) {
	l.lists++
	return l.Source.List(pids)
}

// scrapeAmidBirthsAndExits starts and ends real processes at random, and checks that each change shows in the next scrape.
// It calls beforeScrape with the number of processes that it has started. It returns the scrapes that listed the procfs.
func scrapeAmidBirthsAndExits(t *testing.T, root string, beforeScrape func(scrape, started int)) (listed []int) {
	fs, err := procfs.Open(root)
	require.NoError(t, err)
	src := &listCounter{Source: fs}
	h := start(t, "%sinclude: {names: [%s]}", seatForAll, unique()).on(src)
	random := rand.New(rand.NewPCG(1, 1))
	var children []*child
	started := 0
	for scrape := range 40 {
		for range random.IntN(3) {
			children = append(children, shell(t, unique()))
			started++
		}
		if i := random.IntN(1 + len(children)); i < len(children) {
			children[i].end()
			children = slices.Delete(children, i, i+1)
		}
		beforeScrape(scrape, started)
		src.lists = 0
		got := h.next()
		require.Equal(t, len(children), got.processes())
		for _, c := range children {
			require.NotEmpty(t, got.pid(c.pid).labels)
		}
		if src.lists > 0 {
			listed = append(listed, scrape)
		}
	}
	return listed
}

// Which of these scrapes list the procfs depends on what else the machine runs.
func TestHostBirthsAndExitsShowInTheNextScrape(t *testing.T) {
	t.Log("these scrapes listed the procfs:", scrapeAmidBirthsAndExits(t, "", func(int, int) {}))
}

// Other processes must not affect this test. In a PID namespace of its own they take none of its PIDs. But the kernel
// counts forks for the whole machine, so the test covers that namespace's stat with a copy, in which it sets the count.
func TestHostBirthsAndExitsShowWithoutAList(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	// Threads take PIDs too, and a scrape lists the procfs if there are many more new PIDs than processes.
	runtime.GOMAXPROCS(1)
	for range 20 {
		shell(t, "bystander")
	}
	root := mountProc(t, "")
	lastPIDFile(t, root)
	stat, err := os.ReadFile(root + "/proc/stat")
	require.NoError(t, err)
	forksLine := regexp.MustCompile(`(?m)^processes \d+$`)
	require.Regexp(t, forksLine, string(stat), "the kernel no longer counts forks there")
	copyOfStat := filepath.Join(t.TempDir(), "stat")
	require.NoError(t, os.WriteFile(copyOfStat, stat, 0o644))
	require.NoError(t, unix.Mount(copyOfStat, root+"/proc/stat", "", unix.MS_BIND, ""))

	const unexplainedForksAt = 25
	listed := scrapeAmidBirthsAndExits(t, root, func(scrape, started int) {
		forks := 1000 + started
		if scrape >= unexplainedForksAt {
			forks += 1000
		}
		require.NoError(t, os.WriteFile(copyOfStat, forksLine.ReplaceAll(stat, fmt.Append(nil, "processes ", forks)), 0o644))
	})
	// The search needs two earlier scrapes, and each rotation begins with a list.
	assert.Equal(t, []int{0, 1, census.Rotation, unexplainedForksAt, 2 * census.Rotation}, listed)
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
