// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rings

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

type listing struct {
	Processes []process `json:"processes"`
	// absent counts those that only --all would show.
	absent int
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list PATH", Short: "List the processes and their rings"}
	all := cmd.Flags().Bool("all", false, "include absent processes, whose history is kept")
	host := cmd.Flags().String("host", "", "only the processes of this host")
	rings := cmd.Flags().IntSlice("ring", nil, "only the processes in these rings")
	return onState(cmd, func(state *ringstore.Contents, _ []string) (answer, error) {
		for _, ring := range *rings {
			if ring < 0 || ring >= ringstore.Rings {
				return nil, fmt.Errorf("--ring must be from 0 to %d, not %d", ringstore.Rings-1, ring)
			}
		}
		if *host != "" && !slices.ContainsFunc(state.Processes, func(r ringstore.Process) bool { return onHost(r.Host, *host) }) {
			return nil, fmt.Errorf("the file holds no process of the host %q", *host)
		}
		l := &listing{Processes: []process{}}
		for _, r := range selectProcesses(state, func(r *ringstore.Process) bool {
			return onHost(r.Host, *host) && (len(*rings) == 0 || slices.Contains(*rings, int(r.Ring)))
		}) {
			if r.Present || *all {
				l.Processes = append(l.Processes, newProcess(r))
			} else {
				l.absent++
			}
		}
		return l, nil
	})
}

func (l *listing) writeText(w io.Writer) {
	var counts [ringstore.Rings]int
	for i := range l.Processes {
		if i == 0 {
			fmt.Fprintln(w, "HOST\tRING\tPROCESS\tWORKLOAD\tCORES\tMEMORY\tSINCE (UTC)\tWHY")
		}
		p := &l.Processes[i]
		if p.Present {
			counts[p.Ring]++
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n",
			cell(p.Host), p.Ring, cell(p.Process), cell(p.Workload), p.cores(), p.memory(), stamp(p.Since), p.briefReason())
	}
	if len(l.Processes) == 0 {
		fmt.Fprint(w, "No processes.")
	} else {
		fmt.Fprintf(w, "\nPresent in rings 0 to 5: %d, %d, %d, %d, %d, %d.", counts[0], counts[1], counts[2], counts[3], counts[4], counts[5])
	}
	if l.absent > 0 {
		fmt.Fprintf(w, " --all adds %d absent.", l.absent)
	}
	fmt.Fprintln(w)
}

func (p *process) briefReason() string {
	why := p.Reason
	if p.Rule != "" {
		why += " " + cell(p.Rule)
	}
	if p.Suspect && p.Reason != ringstore.ReasonLeak.String() {
		why += ", leak"
	}
	if p.Ring > p.WantedRing {
		why += fmt.Sprintf(", spilled from %d", p.WantedRing)
	}
	if !p.Present {
		why += ", absent"
	}
	return why
}
