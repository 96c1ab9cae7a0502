// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

const minPollInterval = 10 * time.Millisecond

// Config is the receiver's configuration.
type Config struct {
	// Directory is the selfprofiler extension's. It need not exist yet.
	Directory string `mapstructure:"directory"`
	// Profiles are the kinds to send, of those that the extension writes.
	Profiles []string `mapstructure:"profiles"`
	// PollInterval is the time between checks for new snapshots.
	PollInterval time.Duration `mapstructure:"poll_interval"`
	// CheckpointFile records what was sent. Empty means a file in Directory that is named after the receiver.
	CheckpointFile string `mapstructure:"checkpoint_file"`

	// Prevents unkeyed literals.
	_ struct{}
}

// Validate reports every bad key at once.
func (c *Config) Validate() error {
	var errs []error
	if c.Directory == "" {
		errs = append(errs, errors.New("'directory' must be set, to that of the selfprofiler extension"))
	}
	if len(c.Profiles) == 0 {
		errs = append(errs, errors.New("'profiles' must name at least one kind"))
	}
	for i, kind := range c.Profiles {
		if !slices.Contains(profilestore.Kinds(), profilestore.Kind(kind)) {
			errs = append(errs, fmt.Errorf("'profiles::%d' must be one of %v, not %q", i, profilestore.Kinds(), kind))
		}
	}
	if c.PollInterval < minPollInterval {
		errs = append(errs, fmt.Errorf("'poll_interval' must be at least %s, not %s", minPollInterval, c.PollInterval))
	}
	return errors.Join(errs...)
}
