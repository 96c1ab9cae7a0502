// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package rules compiles an ordered table of named OTTL rules, and applies it to
// a batch in one walk. docs/rules.md states what a table means.
//
// OTTL validates every condition and is the oracle: the compiler recognises the
// common terms, hoists and indexes them, and leaves the others to OTTL.
package rules
