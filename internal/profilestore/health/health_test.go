// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package health

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

var (
	write = Fault{Name: "write", Warning: "cannot write", Recovery: "the disk works"}
	prune = Fault{Name: "prune", Warning: "cannot prune", Recovery: "the disk works"}
	serve = Fault{Name: "serve", Warning: "cannot serve", Recovery: "the port works"}

	errFull = errors.New("full")
	errBusy = errors.New("busy")
)

// host keeps the error of each status, which is empty for OK.
type host struct {
	component.Host
	statuses []string
	logs     *observer.ObservedLogs
}

func (h *host) Report(event *componentstatus.Event) {
	status := ""
	if event.Status() == componentstatus.StatusRecoverableError {
		status = event.Err().Error()
	}
	h.statuses = append(h.statuses, status)
}

func (h *host) messages() (messages []string) {
	for _, entry := range h.logs.All() {
		messages = append(messages, entry.Message)
	}
	return messages
}

func start(quietFor time.Duration) (*Tracker, *host) {
	core, logs := observer.New(zap.InfoLevel)
	h := &host{logs: logs}
	tracker := NewTracker(zap.New(core), quietFor)
	tracker.ReportTo(h)
	return tracker, h
}

func TestOnlyTheBeginningAndTheEndOfAFaultAreReported(t *testing.T) {
	tracker, h := start(0)
	assert.False(t, tracker.Record(write, nil))
	assert.True(t, tracker.Record(write, errFull))
	assert.False(t, tracker.Record(write, errBusy))
	assert.True(t, tracker.Active(write))
	assert.True(t, tracker.Record(write, nil))
	assert.False(t, tracker.Active(write))
	assert.Equal(t, []string{"cannot write", "the disk works"}, h.messages())
	assert.Equal(t, []string{"full", ""}, h.statuses)
}

func TestARecoveryWaitsForTheFaultsThatShareIt(t *testing.T) {
	tracker, h := start(0)
	tracker.Record(write, errFull)
	tracker.Record(prune, errFull)
	tracker.Record(serve, errBusy)
	tracker.Record(write, nil)
	tracker.Record(serve, nil)
	tracker.Record(prune, nil)
	assert.Equal(t, []string{"cannot write", "cannot prune", "cannot serve", "the port works", "the disk works"}, h.messages())
	assert.Equal(t, []string{"full", "full\nfull", "full\nfull\nbusy", "full\nbusy", "full", ""}, h.statuses)
}

func TestAFaultThatComesAndGoesIsLoggedOnceInTheQuietTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, h := start(10 * time.Minute)
		for range 11 {
			tracker.Record(write, errFull)
			tracker.Record(write, nil)
			time.Sleep(time.Minute)
		}
		assert.Equal(t, []string{"cannot write", "the disk works", "cannot write", "the disk works"}, h.messages())
		assert.Len(t, h.statuses, 22)
	})
}

func TestNoStatusIsReportedAfterShutdown(t *testing.T) {
	tracker, h := start(0)
	tracker.ReportTo(nil)
	tracker.Record(write, errFull)
	tracker.Record(write, nil)
	tracker.ReportTo(h)
	tracker.Close()
	tracker.Record(serve, errBusy)
	assert.Equal(t, []string{"cannot write"}, h.messages())
	assert.Empty(t, h.statuses)
}

func TestAStallIsAlwaysFollowedByItsEnd(t *testing.T) {
	for took, want := range map[time.Duration][]string{
		time.Second:     nil,
		6 * time.Second: {"stalled", "resumed"}, // The work ends while its stall is being reported.
		time.Hour:       {"stalled", "resumed"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var events []string
			stalled := func() {
				time.Sleep(2 * time.Second)
				events = append(events, "stalled")
			}
			done := WatchForStall(5*time.Second, stalled, func() { events = append(events, "resumed") })
			time.Sleep(took)
			done()
			done()
			time.Sleep(time.Minute)
			assert.Equal(t, want, events, took)
		})
	}
}
