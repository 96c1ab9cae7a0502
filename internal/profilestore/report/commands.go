// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// Location says where the reader of a report finds the profiles. Set one field.
type Location struct {
	Directory string
	URL       string
	Bundle    string
}

// unpackDir is where the commands put a bundle's files.
const unpackDir = "bulkhead-profiles"

func (l Location) of(path string) string {
	switch {
	case l.URL != "":
		return quote(strings.TrimSuffix(l.URL, "/") + "/" + path)
	case l.Bundle != "":
		return quote(unpackDir + "/" + path)
	}
	return quote(filepath.Join(l.Directory, path))
}

// Command is a line to paste into a POSIX shell.
type Command struct {
	// Name is stable: confirm, unpack, flame_graph, top, goroutines or cpu.
	Name    string `json:"name"`
	Purpose string `json:"purpose"`
	Line    string `json:"line"`
}

const (
	commandConfirm = "confirm"
	commandFlame   = "flame_graph"
	// With no port, pprof picks a free one.
	pprofWeb = "go tool pprof -http=localhost: "
)

func (a *analysis) commands(at Location) []Command {
	var pprof []Command
	if a.heap.last.path != "" {
		files := a.heap.arguments(at)
		pprof = append(pprof,
			Command{commandFlame, "See what grew as a flame graph, in a browser", pprofWeb + files},
			Command{"top", "List what grew, by function", "go tool pprof -top -cum " + files})
	}
	if a.goroutineLeak && a.goroutines.last.path != "" {
		pprof = append(pprof, Command{"goroutines", "See where the new goroutines wait", pprofWeb + a.goroutines.arguments(at)})
	}
	for _, s := range slices.Backward(a.stored.Snapshots) {
		if p, ok := s.Profile(profilestore.CPU); ok && s.Trigger == profilestore.TriggerCPU {
			pprof = append(pprof, Command{"cpu", "See what kept the CPU busy at " + timestamp(s.Time), pprofWeb + at.of(p.Path)})
			break
		}
	}
	commands := []Command{}
	if confirm, ok := confirmation(a.stored); ok {
		commands = append(commands, confirm)
	}
	if at.Bundle != "" && len(pprof) > 0 {
		commands = append(commands, Command{"unpack", "Unpack the bundle for the commands below", fmt.Sprintf("mkdir -p %s && tar -xf %s -C %[1]s", unpackDir, quote(at.Bundle))})
	}
	return append(commands, pprof...)
}

func (d diff) arguments(at Location) string {
	if d.base.path == "" {
		return at.of(d.last.path)
	}
	return "-diff_base " + at.of(d.base.path) + " " + at.of(d.last.path)
}

// confirmation returns a command that asks the supervisor, or else the kernel, why the run was killed.
func confirmation(run *profilestore.Run) (Command, bool) {
	if !run.Outcome.Died() || run.Outcome == profilestore.Crashed || run.OS != "linux" {
		return Command{}, false
	}
	// A quiet process records its memory seldom, so it may have lived on for a while.
	from := run.LastSeen().Add(-time.Minute).Unix()
	to := run.LastSeen().Add(10 * time.Minute).Unix()
	window := fmt.Sprintf("--since=@%d --until=@%d", from, to)
	kind, name := run.Supervisor.Kind, run.Supervisor.Name
	switch {
	case kind == profilestore.Kubernetes && name != "":
		return Command{
			commandConfirm, "Ask Kubernetes why the container last ended (add the pod's -n NAMESPACE); OOMKilled confirms an OOM kill",
			"kubectl get " + quote("pod/"+name) + " -o jsonpath='{.status.containerStatuses[*].lastState.terminated.reason}'",
		}, true
	case kind == profilestore.Systemd && name != "":
		return Command{commandConfirm, "Ask systemd why the unit ended; the result oom-kill confirms an OOM kill", "journalctl --unit=" + quote(name) + " " + window}, true
	case kind == profilestore.Docker:
		return Command{commandConfirm, "Ask Docker for its OOM kills at that time", fmt.Sprintf("docker events --filter event=oom --since %d --until %d", from, to)}, true
	}
	return Command{commandConfirm, "Ask the host's kernel log for OOM kills at that time", "journalctl _TRANSPORT=kernel " + window + " --grep='Killed process'"}, true
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote makes one shell word.
func quote(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(text.Printable(word), "'", `'\''`) + "'"
}
