// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import (
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The stock filter's include and exclude treat the type of an attribute differently than OTTL does.
// So the terms in this file test the type as well as the value.

// attributes returns one property for each attribute in the list, as all must match.
func (m matcher) attributes(key, mapPath string) []anyOf {
	var properties []anyOf
	for _, n := range m.list(m.properties[key].Value) {
		attribute := m.fields(n, "key", "value")
		name := m.fixed(attribute["key"].Value)
		if name == "" {
			m.refuse(n, "an attribute needs a key")
		}
		path := mapPath + "[" + literal(name) + "]"
		var text string
		switch value := attribute["value"].Value; {
		case value == nil:
			text = hasKey(mapPath, name)
		case m.isRegexp():
			text = m.attributeMatches(path, value)
		default:
			text = m.attributeEquals(path, value)
		}
		properties = append(properties, anyOf{{text, n}})
	}
	return properties
}

// hasKey also holds for an attribute without a value, which "!= nil" would miss.
func hasKey(mapPath, key string) string {
	return fmt.Sprintf("ContainsValue(Keys(%s), %s)", mapPath, literal(key))
}

// attributeEquals tells 5 from 5.0, which "==" does not.
func (m matcher) attributeEquals(path string, n *yaml.Node) string {
	var value any
	if err := n.Decode(&value); err != nil {
		m.refuse(n, "%v", err)
	}
	switch v := value.(type) {
	case string:
		return m.test(path, n).text
	case bool:
		return fmt.Sprintf("%s == %t", path, v)
	case int:
		return fmt.Sprintf("%s == %d and IsInt(%[1]s)", path, v)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			break
		}
		number := strconv.FormatFloat(v, 'f', -1, 64)
		if strings.Contains(number, ".") {
			return path + " == " + number
		}
		return fmt.Sprintf("%s == %s.0 and IsDouble(%[1]s)", path, number)
	}
	m.refuse(n, "only a string, a bool or a finite number compares in OTTL as it does here")
	return ""
}

// attributeMatches keeps IsMatch from maps, lists and bytes, which the stock filter never matches.
func (m matcher) attributeMatches(path string, n *yaml.Node) string {
	re := m.pattern(n)
	if matchesAnyText.MatchString(re.String()) {
		return fmt.Sprintf("(IsString(%s) and %s or IsInt(%[1]s) or IsDouble(%[1]s) or IsBool(%[1]s))", path, isMatch(path, re))
	}
	tree, _ := syntax.Parse(re.String(), syntax.Perl) // It has compiled.
	matchesNonFinite := slices.ContainsFunc([]string{"NaN", "+Inf", "-Inf"}, re.MatchString)
	if matchesNonFinite || matchesNumber(tree) {
		// The stock filter and OTTL spell very large and very small doubles differently. An anchored pattern of up to
		// three characters, as for a status code, is too short to match one, so it can be translated.
		if !matchesNonFinite && isAnchored(tree) && longestMatch(tree) < len("1e-7") {
			return fmt.Sprintf("(IsString(%s) or %[1]s > -100 and %[1]s < 1000) and %s", path, isMatch(path, re))
		}
		m.refuse(n, "the pattern can match a number, and OTTL spells some doubles differently (1e+21, NaN); "+
			"if the attribute is never such a double, write it as the condition %s", isMatch(path, re))
	}
	types := "IsString(" + path + ")"
	if re.MatchString("true") || re.MatchString("false") {
		types = fmt.Sprintf("(%s or IsBool(%s))", types, path)
	}
	return types + " and " + isMatch(path, re)
}

var matchesAnyText = regexp.MustCompile(`^\^?(\.[*+]|\(\.[*+]\))\$?$|^\.?$`)

func isAnchored(re *syntax.Regexp) bool {
	return re.Op == syntax.OpConcat && re.Sub[0].Op == syntax.OpBeginText && re.Sub[len(re.Sub)-1].Op == syntax.OpEndText
}

// longestMatch bounds the characters of a match from above.
func longestMatch(re *syntax.Regexp) (length int) {
	const unbounded = 1 << 20
	switch re.Op {
	case syntax.OpBeginText, syntax.OpEndText, syntax.OpEmptyMatch:
	case syntax.OpLiteral:
		length = len(re.Rune)
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		length = 1
	case syntax.OpConcat, syntax.OpCapture, syntax.OpQuest:
		for _, sub := range re.Sub {
			length += longestMatch(sub)
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			length = max(length, longestMatch(sub))
		}
	case syntax.OpRepeat:
		length = re.Max * longestMatch(re.Sub[0])
		if re.Max < 0 {
			length = unbounded
		}
	default:
		length = unbounded
	}
	return min(length, unbounded)
}

// services translates that list. The stock filter calls a service without the attribute "<nil-service-name>", and a pattern may match that.
// The semantic conventions make service.name a string; a number or a bool comes out right too.
func (m matcher) services() anyOf {
	const path = `resource.attributes["service.name"]`
	var terms anyOf
	var absent, unset bool
	for _, n := range m.texts(m.properties["services"].Value) {
		re := m.pattern(n)
		t := m.test(path, n)
		if _, err := strconv.ParseFloat(n.Value, 64); err == nil || n.Value == "true" || n.Value == "false" {
			t.text = isMatch(path, re)
		}
		terms = append(terms, t)
		absent = absent || re.MatchString("<nil-service-name>")
		unset = unset || re.MatchString("")
	}
	switch present := hasKey("resource.attributes", "service.name"); {
	case absent && unset:
		terms = append(terms, term{text: path + " == nil"})
	case absent:
		terms = append(terms, term{text: path + " == nil and not " + present})
	case unset:
		terms = append(terms, term{text: path + " == nil and " + present})
	}
	return terms
}
