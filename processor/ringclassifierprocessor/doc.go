// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package ringclassifierprocessor gives each process a ring, from 0 (critical)
// to 5 (noise), for filters and routes to act on. Rings have budgets, and they
// survive restarts along with the baselines that reveal memory leaks.
package ringclassifierprocessor
