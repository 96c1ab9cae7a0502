// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package routingfilterconnector sends each data point, log record, span or profile to
// the pipelines of the first rule that matches it, from one ordered table of OTTL rules.
package routingfilterconnector
