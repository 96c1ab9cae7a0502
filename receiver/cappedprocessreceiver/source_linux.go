// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/procfs"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

func openSource(root string, logger *zap.Logger) (source.Source, error) {
	fs, err := procfs.Open(root)
	if err != nil {
		return nil, fmt.Errorf("'root_path': %w", err)
	}
	if option := fs.Hidepid(); option != "" {
		logger.Warn("The procfs is mounted with hidepid: other users' processes are left out, unless the collector has CAP_SYS_PTRACE or is in the mount's gid group",
			zap.String("option", option))
	}
	if !fs.HasClocks() {
		logger.Info("The CPU-clock skip is off, because the procfs is not that of the collector's PID namespace: each scrape reads every process. In a container, share the host's PID namespace to turn it on")
	}
	return fs, nil
}
