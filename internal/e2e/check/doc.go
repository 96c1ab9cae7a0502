// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package check holds "bulkhead check" to the real collector: its fixes pass "validate", and the faults that it foretells happen.
package check
