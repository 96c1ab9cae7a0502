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
)

// recordingHost keeps each status as its error's text, or as "ok".
type recordingHost struct {
	component.Host
	statuses []string
}

func (h *recordingHost) Report(e *componentstatus.Event) {
	switch e.Status() {
	case componentstatus.StatusOK:
		h.statuses = append(h.statuses, "ok")
	case componentstatus.StatusRecoverableError:
		h.statuses = append(h.statuses, e.Err().Error())
	default:
		h.statuses = append(h.statuses, e.Status().String())
	}
}

func TestAFaultIsLoggedOnceForEachKind(t *testing.T) {
	var tracker Tracker
	var host recordingHost
	tracker.Join(&host)
	fault := tracker.NewFault()
	lines := 0
	log := func() { lines++ }

	fault.End(0, log)
	fault.Fail("error", errors.New("full"), log)
	fault.Fail("error", errors.New("still full"), log)
	fault.Fail("stall", errors.New("stalled"), log)
	fault.End(0, log)
	fault.End(0, log)
	fault.Fail("stall", errors.New("stalled again"), log)

	assert.Equal(t, []string{"full", "stalled", "ok", "stalled again"}, host.statuses)
	assert.Equal(t, 4, lines)
}

func TestAFaultEndsOnlyAfterTheQuietTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		var host recordingHost
		tracker.Join(&host)
		fault := tracker.NewFault()
		for range 3 {
			fault.Fail("panic", errors.New("boom"), func() {})
			time.Sleep(59 * time.Second)
			fault.End(time.Minute, nil)
		}
		assert.Equal(t, []string{"boom"}, host.statuses)

		time.Sleep(time.Second)
		fault.End(time.Minute, nil)
		assert.Equal(t, []string{"boom", "ok"}, host.statuses)
	})
}

func TestEachHostGetsTheFirstActiveFaultUntilItLeaves(t *testing.T) {
	var tracker Tracker
	var early, late recordingHost
	grave := tracker.NewFault()
	mild := tracker.NewFault()

	leave := tracker.Join(&early)
	mild.Fail("", errors.New("mild"), func() {})
	tracker.Join(&late)
	grave.Fail("", errors.New("grave"), func() {})
	leave()
	mild.End(0, nil)
	grave.End(0, nil)

	assert.Equal(t, []string{"mild", "grave"}, early.statuses)
	assert.Equal(t, []string{"mild", "grave", "grave", "ok"}, late.statuses)
}
