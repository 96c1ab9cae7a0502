// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package redact masks what looks like a secret in a command line. It is best
// effort: it knows a secret only by the name before it, or by its place in a URL.
package redact

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Mask stands in for a secret.
const Mask = "***"

const (
	spaces = " \t\r\n"
	quotes = `"'`
)

var (
	// words mark a secret anywhere in a name.
	words = []string{"password", "passwd", "passphrase", "secret", "token", "credential", "authorization", "apikey", "accesskey", "privatekey"}
	// endings mark a secret only at the end of a name. They are too short to count anywhere: "key" is also in "keyboard".
	endings = []string{"pass", "pwd", "key", "auth"}
)

// Redactor masks secrets. The zero value knows the built-in words.
type Redactor struct{ extra []string }

// New adds words to the built-in ones.
func New(extra []string) Redactor {
	var r Redactor
	for _, word := range extra {
		r.extra = append(r.extra, fold(word))
	}
	return r
}

// ValidWord tells whether word can occur in a name.
func ValidWord(word string) bool {
	return fold(word) != "" && nameBefore(word) == word
}

// Arguments returns args with their secrets masked. cut says that the last one is incomplete.
func (r Redactor) Arguments(args []string, cut bool) []string {
	masked := make([]string, len(args))
	for i, arg := range args {
		name, _, assigns := strings.Cut(arg, "=")
		switch {
		case i > 0 && r.isSecretFlag(args[i-1]) && !strings.HasPrefix(arg, "--"):
			masked[i] = Mask
		case i > 0 && assigns && nameBefore(name) == name && r.isSecret(name):
			masked[i] = name + "=" + Mask // The value may hold spaces.
		default:
			masked[i] = r.maskWithin(maskURLs(arg, cut && i == len(args)-1))
		}
	}
	return masked
}

// maskWithin masks the secrets inside one argument, which may be a script, a title, a query or JSON.
func (r Redactor) maskWithin(s string) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); i++ {
		if s[i] != '=' && s[i] != ':' && !isSpace(s[i]) {
			continue
		}
		from, length := r.secretAfter(s[done:], i-done)
		if length > 0 {
			out.WriteString(s[done : done+from])
			out.WriteString(Mask)
			done += from + length
			i = done - 1
		}
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

// secretAfter returns the place in s of the secret that follows the separator s[i]. length is 0 if no secret follows.
func (r Redactor) secretAfter(s string, i int) (from, length int) {
	before := strings.TrimRight(s[:i], quotes+`\`)
	name := nameBefore(before)
	quoted := len(before) < i
	if !r.isSecret(name) {
		return 0, 0
	}
	value := s[i+1:]
	if s[i] != '=' {
		value = strings.TrimLeft(value, spaces)
	}
	from = len(s) - len(value)
	switch {
	case s[i] == '=', s[i] == ':' && quoted: // name=x, "name": "x"
		return from, wordLength(value)
	case s[i] == ':' && from > i+1: // Name: Bearer x
		if end := strings.IndexAny(value, quotes+"\n"); end > 0 {
			return from, end
		}
		return from, len(value)
	case s[i] != ':' && name[0] == '-' && !strings.HasPrefix(value, "--"): // --name x
		return from, wordLength(value)
	}
	return 0, 0
}

// wordLength measures s up to the first space that a shell would split at.
func wordLength(s string) int {
	var quote byte
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case isSpace(c):
			return i
		}
	}
	return len(s)
}

// maskURLs masks the x of scheme://user:x@host. If s was cut, its "@" may be missing.
func maskURLs(s string, cut bool) string {
	var out strings.Builder
	for {
		head, rest, found := strings.Cut(s, "://")
		if !found {
			return out.String() + s
		}
		out.WriteString(head + "://")
		end := len(rest)
		if next := strings.Index(rest, "://"); next >= 0 {
			end = next
		}
		if space := strings.IndexAny(rest[:end], spaces); space >= 0 {
			end = space
		}
		at := strings.LastIndexByte(rest[:end], '@')
		if cut && end == len(rest) {
			at = end
		}
		user, password, found := strings.Cut(rest[:max(0, at)], ":")
		// In host:80/a@b the "@" is part of the path.
		port, _, hasPath := strings.Cut(password, "/")
		isPort := hasPath && strings.Trim(port, "0123456789") == "" && port != ""
		s = rest
		if found && !isPort && !strings.Contains(user, "/") {
			out.WriteString(user + ":" + Mask)
			s = rest[at:]
		}
	}
}

func (r Redactor) isSecretFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && nameBefore(arg) == arg && r.isSecret(arg)
}

func (r Redactor) isSecret(name string) bool {
	name = fold(name)
	if name == "" {
		return false
	}
	within := func(word string) bool { return strings.Contains(name, word) }
	atEnd := func(word string) bool { return strings.HasSuffix(name, word) }
	return slices.ContainsFunc(words, within) || slices.ContainsFunc(r.extra, within) || slices.ContainsFunc(endings, atEnd)
}

// nameBefore returns the name that s ends with.
func nameBefore(s string) string {
	i := len(s)
	for i > 0 && isNameByte(s[i-1]) {
		i--
	}
	return s[i:]
}

// fold makes API_KEY, api-key and apiKey equal.
func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if isJoiner(c) {
			return -1
		}
		return c
	}, strings.ToLower(name))
}

// isNameByte is true for letters, digits, joiners and every byte of a character outside ASCII.
func isNameByte(c byte) bool {
	return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') || ('0' <= c && c <= '9') || c >= utf8.RuneSelf || isJoiner(rune(c))
}

func isJoiner(c rune) bool { return c == '-' || c == '_' || c == '.' }

func isSpace(c byte) bool { return strings.IndexByte(spaces, c) >= 0 }
