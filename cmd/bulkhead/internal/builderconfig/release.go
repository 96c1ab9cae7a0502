// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	core    = "go.opentelemetry.io/collector/"
	contrib = "github.com/open-telemetry/opentelemetry-collector-contrib/"
	// stableOffset leads from a stable module of core to its release: v1.71.0 came with v0.165.0.
	// The two have kept step since v0.107.0.
	stableOffset = 94
)

// release is the N of the Collector's v0.N.0, or zero if it is not known. Patches do not count, as in OCB's own check.
type release int

func (r release) String() string {
	if r == 0 {
		return ""
	}
	return fmt.Sprintf("v0.%d.0", int(r))
}

var versionPattern = regexp.MustCompile(`^v([01])\.(\d{1,4})(\.\d+([-+].*)?)?$`)

// release returns the Collector release that a gomod line belongs to.
// It is zero for others' modules, and for a version such as "latest" or v0.0.0.
func (m module) release() release {
	parts := versionPattern.FindStringSubmatch(m.version)
	if parts == nil {
		return 0
	}
	minor, _ := strconv.Atoi(parts[2]) // The pattern allows only a few digits.
	stable := parts[1] == "1"
	switch {
	case strings.HasPrefix(m.name, core) && stable:
		return release(minor + stableOffset)
	case strings.HasPrefix(m.name, core):
		return release(minor)
	case strings.HasPrefix(m.name, contrib) && !stable:
		// The stable modules of contrib have numbers of their own, which tell nothing here.
		return release(minor)
	default:
		return 0
	}
}
