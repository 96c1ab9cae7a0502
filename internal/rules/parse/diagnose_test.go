// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package parse

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// OTTL gives these errors no type, so diagnose.go knows them by their wording. Each case fails if OTTL rewords one.
func TestWordingOfOTTLsErrorsIsRecognised(t *testing.T) {
	for wording, c := range map[string]struct {
		condition string
		named     *Context
		want      string
	}{
		"missing context name":   {`body == "a"`, nil, "^column 1: the path `body` lacks its context"},
		"context from path":      {`body.string == "a"`, nil, "^column 1: the path `body.string` lacks its context"},
		"near, and then segment": {`attributes["a"] == 1 or log.body == 1`, resourceContext, `^column 25: condition failed to parse: segment "log"`},
		"line and column first":  {`log.body == ) 1`, nil, `^column \d+: [a-z]`},
	} {
		_, err := Logs.Parse(c.condition, c.named)
		if assert.Error(t, err, wording) {
			assert.Regexp(t, c.want, err.Error(), wording)
		}
	}
}
