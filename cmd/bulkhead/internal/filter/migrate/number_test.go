// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import (
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The patterns are so short that, if one matches a number, it matches one of up to seven characters.
func TestMatchesNumberAgreesWithTryingEveryNumber(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 7; i++ {
		for _, r := range "05.-" {
			texts = append(texts, texts[i]+string(r))
		}
	}
	isNumber := regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	numbers := slices.DeleteFunc(texts, func(text string) bool { return !isNumber.MatchString(text) })

	atoms := strings.Fields(`^ $ ^ $ 5 0 - \. . \d+ \s* [a-z]* a? a \b \B (5|a) (|-) [^\d] (?m:$)`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var pattern strings.Builder
		for range 1 + random.IntN(4) {
			pattern.WriteString(atoms[random.IntN(len(atoms))])
		}
		tree, err := syntax.Parse(pattern.String(), syntax.Perl)
		require.NoError(t, err)
		want := slices.ContainsFunc(numbers, regexp.MustCompile(pattern.String()).MatchString)
		require.Equal(t, want, matchesNumber(tree), pattern.String())
	}
}
