// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	mib = 1 << 20
	// minLimitMiB is less than any collector needs.
	minLimitMiB = 32
	// maxLimitMiB is the most that still fits an int64 of bytes, with room for sums.
	maxLimitMiB = math.MaxInt64 >> 28
)

// Config configures the extension.
type Config struct {
	Memory MemoryConfig `mapstructure:"memory"`
	// MaxWait is how long a request may wait for room before it is refused.
	MaxWait time.Duration `mapstructure:"max_wait"`
	Sender  SenderConfig  `mapstructure:"sender"`
	// DryRun admits every request at once, and only counts.
	DryRun bool `mapstructure:"dry_run"`

	_ struct{} // Prevents unkeyed literals.
}

// MemoryConfig says how much memory the collector has.
type MemoryConfig struct {
	// AssumedLimitMiB is the RSS at which a kill is expected.
	// Zero takes the limit of the cgroup, or else the host's memory.
	AssumedLimitMiB int64 `mapstructure:"assumed_limit_mib"`

	_ struct{}
}

// SenderConfig says who shares the budget with whom.
type SenderConfig struct {
	// Header is the HTTP header, or gRPC metadata key, whose value names the sender.
	// If it is empty, or a request lacks it, the sender is the peer's IP address.
	Header string `mapstructure:"header"`

	_ struct{}
}

// Validate reports every mistake at once.
func (c *Config) Validate() error {
	var errs []error
	if limit := c.Memory.AssumedLimitMiB; limit != 0 && (limit < minLimitMiB || limit > maxLimitMiB) {
		errs = append(errs, fmt.Errorf("'memory::assumed_limit_mib' must be 0, or from %d to %d, not %d", minLimitMiB, maxLimitMiB, limit))
	}
	// A number without a unit is read as nanoseconds.
	if c.MaxWait < 10*time.Millisecond {
		errs = append(errs, fmt.Errorf("'max_wait' must be at least 10ms, not %v", c.MaxWait))
	}
	if header := c.Sender.Header; header != "" && !httpguts.ValidHeaderFieldName(header) {
		errs = append(errs, fmt.Errorf("'sender::header' must be the name of a header, not %q", header))
	}
	return errors.Join(errs...)
}
