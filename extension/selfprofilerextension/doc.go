// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package selfprofilerextension writes profiles of the collector to disk, above
// all as it nears its memory limit, and says on the next start why it died.
package selfprofilerextension
