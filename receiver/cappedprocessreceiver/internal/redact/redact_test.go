// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// In these tables "|" separates arguments.
var masked = map[string]string{
	"app|--password=x|-v":                       "app|--password=***|-v",
	"app|--password=two words":                  "app|--password=***",
	"app|--token|x y|file":                      "app|--token|***|file",
	"app|--token|-x":                            "app|--token|***",
	"java|-Dapp.clientSecret=x":                 "java|-Dapp.clientSecret=***",
	"env|API_KEY=x|MYSQL_PWD=x|app":             "env|API_KEY=***|MYSQL_PWD=***|app",
	"redis-server|--requirepass|x":              "redis-server|--requirepass|***",
	"app|--my-License=x":                        "app|--my-License=***",
	"app|db://user:x@host/db":                   "app|db://user:***@host/db",
	"app|--url=redis://:x@host":                 "app|--url=redis://:***@host",
	"app|db://user:a/b@c@host":                  "app|db://user:***@host",
	"app|a://u:x@one,b://u:x@two":               "app|a://u:***@one,b://u:***@two",
	"app|--set=db.password=x":                   "app|--set=db.password=***",
	"app|https://host/?a=1&access_token=x":      "app|https://host/?a=1&access_token=***",
	"app: worker --password=x --token  x idle":  "app: worker --password=*** --token  *** idle",
	"API_KEY=x app":                             "API_KEY=*** app",
	"sh|-c|app --password='a b' && next":        "sh|-c|app --password=*** && next",
	`sh|-c|app "--token" "a\" b" next`:          `sh|-c|app "--token" *** next`,
	"curl|-H|Authorization: Bearer x|localhost": "curl|-H|Authorization: ***|localhost",
	`app|{"secret": "x", "n": 1}`:               `app|{"secret": *** "n": 1}`,
}

func redactLine(line string, cut bool) string {
	return strings.Join(New([]string{"license"}).Arguments(strings.Split(line, "|"), cut), "|")
}

func TestSecretsAreMasked(t *testing.T) {
	for line, want := range masked {
		assert.Equal(t, want, redactLine(line, false))
	}
}

func TestTheRestIsLeftAlone(t *testing.T) {
	for _, line := range []string{
		"",
		"passwd|root",
		"vault|token|create",
		"app|--password-stdin|--verbose",
		"app|--keyboard=us|--author|me",
		"app|http://host:8080/a@b|ssh://git@host:22/repo|http://[::1]:80/",
		"app|token-service:8080",
		"sshd: user@pts/0",
	} {
		assert.Equal(t, line, redactLine(line, false))
	}
}

func TestAURLThatLostItsEndIsMasked(t *testing.T) {
	assert.Equal(t, "app|db://user:***", redactLine("app|db://user:hunte", true))
}

func FuzzASecretIsMaskedWhateverSurroundsIt(f *testing.F) {
	for line := range masked {
		f.Add(line, line)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		if strings.Contains(before+after, secret) {
			return // The word would also stand where it is no secret.
		}
		for _, form := range []string{"--password=%", "--token|%", "API_KEY=%", "db://user:%@host"} {
			assert.NotContains(t, redactLine(before+"|"+strings.Replace(form, "%", secret, 1)+"|"+after, false), secret)
		}
	})
}
