// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package routingfilterprocessor keeps or drops each data point, log record, span
// or profile by the first rule that matches it, from one ordered table of OTTL rules.
package routingfilterprocessor
