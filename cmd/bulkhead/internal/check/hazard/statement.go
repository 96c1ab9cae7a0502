// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
)

// statement is an OTTL statement, read only as far as needed to tell what goes into a value.
// OTTL's own parser would need every function of the user's release.
type statement struct {
	effective.Value
	// context is that of the items on which it runs, such as "span".
	context string
	editor  string
	// target is the first argument. Like each path here, it begins with its context.
	target string
	// written is the target as the statement has it.
	written string
	// inputs are the paths and the calls without arguments whose whole value goes into the other arguments.
	inputs []string
	// builds is set if those arguments make a new string.
	builds bool
	// condition is what follows "where", and groupCondition has the conditions of the statement's group.
	// Neither has spaces between tokens.
	condition, groupCondition string
}

const quotedPattern = `"(?:\\.|[^"\\])*"`

// tokenPattern matches a string, a name with any keys after it, or one other character.
var tokenPattern = regexp.MustCompile(quotedPattern + `|[A-Za-z_][\w.]*(?:\[(?:` + quotedPattern + `|\d+)\])*|\S`)

var (
	builders = []string{"Concat", "Format", "ToKeyValueString"}
	// keepers return all that they are given, in another form. Any other converter is taken to bound its input.
	keepers = []string{"String", "ToLowerCase", "ToUpperCase", "ConvertCase", "Hex", "UnixNano", "UnixMicro", "UnixMilli", "UnixSeconds"}
	// contexts has the innermost first.
	contexts = []string{"datapoint", "spanevent", "log", "span", "profile", "metric", "scope", "instrumentation_scope", "resource"}
)

// statementsOf lists those under a key such as "log_statements", which holds groups or plain statements.
func statementsOf(list effective.Value) []statement {
	var statements []statement
	var plain []effective.Value
	for _, item := range list.Children {
		if item.Text != "" {
			plain = append(plain, item)
		}
		statements = append(statements, readGroup(item.Get("context").Text, item.Get("conditions").Children, item.Get("statements").Children)...)
	}
	// The processor makes one group of all plain statements.
	return append(statements, readGroup("", nil, plain)...)
}

func readGroup(context string, conditions, items []effective.Value) []statement {
	if context == "" {
		context = inferContext(tokensOf(slices.Concat(conditions, items)...))
	}
	group := statement{context: context}
	group.groupCondition = group.readCondition(tokensOf(conditions...))
	statements := make([]statement, len(items))
	for i, item := range items {
		statements[i] = group
		statements[i].read(item)
	}
	return statements
}

func tokensOf(values ...effective.Value) []string {
	var tokens []string
	for _, v := range values {
		tokens = append(tokens, tokenPattern.FindAllString(v.Text, -1)...)
	}
	return tokens
}

// inferContext returns the innermost context that a group names. All its statements run in that
// one, so a statement that names only the resource runs for each span if another names a span.
func inferContext(tokens []string) string {
	for _, name := range contexts {
		if slices.ContainsFunc(tokens, func(token string) bool { return contextOf(token) == name }) {
			return name
		}
	}
	return ""
}

func (s *statement) read(v effective.Value) {
	s.Value = v
	tokens := tokensOf(v)
	if len(tokens) < 4 {
		return
	}
	s.editor = tokens[0]
	s.written = tokens[2]
	s.target = s.qualify(tokens[2])
	arguments := tokens[3:]
	if at := slices.Index(arguments, "where"); at >= 0 {
		s.condition = s.readCondition(arguments[at+1:])
		arguments = arguments[:at]
	}
	s.readArguments(arguments)
}

func (s *statement) readCondition(tokens []string) string {
	var condition strings.Builder
	for _, token := range tokens {
		if unicode.IsLower(rune(token[0])) && token != "nil" {
			token = s.qualify(token)
		}
		condition.WriteString(token)
	}
	return condition.String()
}

// countInConditions counts a text in the statement's own condition and in those of its group.
func (s *statement) countInConditions(text string) int {
	return strings.Count(s.condition, text) + strings.Count(s.groupCondition, text)
}

func (s *statement) readArguments(tokens []string) {
	// bounding has an entry for each open parenthesis, which says whether that call or one around it bounds its input.
	bounding := []bool{false}
	previous := ""
	for i, token := range tokens {
		isBounded := bounding[len(bounding)-1]
		switch {
		case token == "(":
			isCall := previous != "" && unicode.IsUpper(rune(previous[0]))
			bounding = append(bounding, isBounded || isCall && !slices.Contains(builders, previous) && !slices.Contains(keepers, previous))
		case token == ")" && len(bounding) > 1:
			bounding = bounding[:len(bounding)-1]
		case isBounded:
		case slices.Contains(builders, token):
			s.builds = true
		case slices.Equal(tokens[i+1:min(i+3, len(tokens))], []string{"(", ")"}):
			s.inputs = append(s.inputs, token+"()")
		case unicode.IsLower(rune(token[0])):
			s.inputs = append(s.inputs, s.qualify(token))
		}
		previous = token
	}
}

// contextOf returns "" for a path that does not begin with a context.
func contextOf(path string) string {
	if name, _, ok := strings.Cut(path, "."); ok && slices.Contains(contexts, name) {
		return name
	}
	return ""
}

func (s *statement) qualify(path string) string {
	if contextOf(path) != "" {
		return path
	}
	return s.context + "." + path
}

// fieldOf returns "attributes" and "url.full" for span.attributes["url.full"].
func fieldOf(path string) (field, key string) {
	_, rest, _ := strings.Cut(path, ".")
	field, key, _ = strings.Cut(rest, "[")
	return field, strings.Trim(key, `"]`)
}
