// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package postmortem

import "testing"

func TestDrillForwardingALongRun(t *testing.T) { forwardLongRun(t, 24_000) }
