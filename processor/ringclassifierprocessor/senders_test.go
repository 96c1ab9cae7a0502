// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// ledger sends scrapes of one host in any order, and counts who carries ring 0 in each.
type ledger struct {
	r        *replay
	carriers map[int]map[*fake]bool
}

// newLedger starts a replay in which every process asks for ring 0, whose budget is 50.
func newLedger(r *replay) *ledger {
	r.cfg.Rules = []RuleConfig{rule("all", 0, ".")}
	r.start()
	return &ledger{r: r, carriers: map[int]map[*fake]bool{}}
}

// send passes one batch with the numbered scrapes of each process in turn.
func (l *ledger) send(fakes []*fake, scrapes ...int) {
	l.r.t.Helper()
	md := pmetric.NewMetrics()
	for _, f := range fakes {
		for _, scrape := range scrapes {
			f.scrape(md, epoch.Add(time.Duration(scrape)*l.r.step+time.Duration(f.pid)*time.Microsecond))
		}
	}
	l.r.send(md)
	for i, rm := range l.r.out.ResourceMetrics().All() {
		scrape := scrapes[i%len(scrapes)]
		if l.carriers[scrape] == nil {
			l.carriers[scrape] = map[*fake]bool{}
		}
		if ring, _ := rm.Resource().Attributes().Get("ring"); ring.Int() == 0 {
			l.carriers[scrape][l.r.fakeOf(rm)] = true
		}
	}
}

// requireCarriers checks that ring 0 has had from least up to its budget of processes in every scrape.
func (l *ledger) requireCarriers(least int) {
	l.r.t.Helper()
	for scrape, carriers := range l.carriers {
		require.LessOrEqual(l.r.t, len(carriers), 50, "scrape %d", scrape)
		require.GreaterOrEqual(l.r.t, len(carriers), least, "scrape %d", scrape)
	}
}

func sequence(first, count int) (numbers []int) {
	for i := range count {
		numbers = append(numbers, first+i)
	}
	return numbers
}

func TestTheBudgetHoldsWhenTwoSendersDrainInTurn(t *testing.T) {
	run(t, func(_ *testing.T, r *replay) {
		l := newLedger(r)
		senders := [][]*fake{r.spawnMany(40, "a", "first", 0, 1), r.spawnMany(40, "a", "second", 0, 1)}
		for turn := range 5 {
			for _, sender := range senders {
				r.wait(5 * r.step)
				for scrape := range 10 {
					l.send(sender, 10*turn+scrape)
				}
			}
		}
		l.requireCarriers(50)
	})
}

func TestTheBudgetHoldsInBatchesThatAreOrderedByProcess(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		l := newLedger(r)
		all := r.spawnMany(80, "a", "worker", 0, 1)
		for batch := range 3 {
			r.wait(10 * r.step)
			r.rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
			l.send(all, sequence(10*batch, 10)...)
		}
		l.requireCarriers(50)
		assert.Zero(t, r.metric("moves"))
	})
}

func TestASenderThatIsFiveScrapesLateGetsTheFreePlaces(t *testing.T) {
	for _, c := range []struct {
		name              string
		maxEntries, burst int
	}{{"steadily", 1000, 1}, {"in bursts", 1000, 5}, {"untracked", 1, 1}} {
		t.Run(c.name, func(t *testing.T) {
			run(t, func(_ *testing.T, r *replay) {
				r.cfg.State.MaxEntries = c.maxEntries
				l := newLedger(r)
				prompt, late := r.spawnMany(40, "a", "prompt", 0, 1), r.spawnMany(40, "a", "late", 0, 1)
				for first := 0; first < 45; first += c.burst {
					r.wait(time.Duration(c.burst) * r.step)
					for scrape := first; scrape < min(first+c.burst, 40); scrape++ {
						l.send(prompt, scrape)
					}
					for scrape := first; scrape < first+c.burst && scrape >= 5; scrape++ {
						l.send(late, scrape-5)
					}
				}
				l.requireCarriers(50)
			})
		})
	}
}

// Three senders with changing processes deliver their queues in random turns, in
// batches of one or more scrapes, now and then out of order or across a reload.
func TestTheBudgetHoldsAtEveryTimestampInAnyOrderOfDelivery(t *testing.T) {
	const scrapes = 120
	for seed := range 18 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				for range seed {
					r.rand.Uint64()
				}
				l := newLedger(r)
				var senders [3][]*fake
				for i := range senders {
					senders[i] = r.spawnMany(25, "a", "worker", 0, 1)
				}
				var sent [3]int
				for slices.Min(sent[:]) < scrapes {
					i := r.rand.IntN(len(senders))
					if sent[i] > slices.Min(sent[:])+12 {
						continue
					}
					senders[i] = slices.DeleteFunc(senders[i], func(*fake) bool { return r.rand.IntN(8) == 0 })
					senders[i] = append(senders[i], r.spawnMany(r.rand.IntN(6), "a", "worker", 0, 1)...)
					turn := sequence(sent[i], 1+r.rand.IntN(10))
					sent[i] += len(turn)
					r.wait(time.Duration(len(turn)) * r.step / 3)
					switch r.rand.IntN(4) {
					case 0:
						l.send(senders[i], turn...)
						continue
					case 1:
						r.rand.Shuffle(len(turn), func(a, b int) { turn[a], turn[b] = turn[b], turn[a] })
					}
					for _, scrape := range turn {
						l.send(senders[i], scrape)
					}
					if seed%3 == 0 && r.rand.IntN(10) == 0 {
						r.restart()
					}
				}
				l.requireCarriers(0)
				carried := 0
				for _, carriers := range l.carriers {
					carried += len(carriers)
				}
				assert.Greater(t, carried/len(l.carriers), 33, "too many places stay unused")
			})
		})
	}
}

func TestSendersWithOneIdentityDoNotStarve(t *testing.T) {
	for name, c := range map[string]struct {
		senders int
		offset  time.Duration
		// pods gives each sender an attribute of its own, and cpu the later ones a lifetime's CPU.
		pods, cpu bool
	}{
		"resources that differ":        {senders: 2, offset: 7500 * time.Millisecond, pods: true},
		"twelve resources that differ": {senders: 12, offset: 1250 * time.Millisecond, pods: true},
		"a moment later":               {senders: 2, offset: time.Millisecond},
		"seven seconds later":          {senders: 2, offset: 7 * time.Second},
		"a clock that is behind":       {senders: 2, offset: -70 * time.Second},
		"CPU totals that differ":       {senders: 2, offset: 7500 * time.Millisecond, cpu: true},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				all := thinned(r, 20)
				passed := make([]int, c.senders*len(all))
				for range 80 {
					r.wait(r.step)
					for sender := range c.senders {
						md := pmetric.NewMetrics()
						for i, f := range all {
							if c.cpu {
								f.seconds = 3600 * float64(sender)
							}
							f.scrape(md, r.now.Add(time.Duration(sender)*c.offset))
							if c.pods {
								md.ResourceMetrics().At(i).Resource().Attributes().PutStr("k8s.pod.name", fmt.Sprint("pod-", sender))
							}
						}
						r.send(md)
						for i, f := range all {
							passed[sender*len(all)+i] += f.points / 3
							require.Contains(t, []int{4, dropped}, f.ring, "an idle process has changed its ring")
						}
					}
				}
				assert.GreaterOrEqual(t, slices.Min(passed), 10, "of 80 scrapes")
				require.Len(t, r.warnings(), 1)
				assert.Contains(t, r.warnings()[0].Message, "Several senders")
				assert.Contains(t, r.warnings()[0].ContextMap()["workload"], "idle-")
			})
		})
	}
}

func TestASenderWithSomeOfAnothersMetricsIsThinnedButDoesNotStarve(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 50)
		passed := make([]int, len(all))
		for range 160 {
			r.scrape(all...)
			md := pmetric.NewMetrics()
			for i, f := range all {
				addPoint(addSum(f.resource(md), "process.cpu.time", cumulative), r.now.Add(time.Millisecond), 0)
				md.ResourceMetrics().At(i).Resource().Attributes().PutStr("telemetry.sdk.language", "go")
			}
			r.send(md)
			for i, f := range all {
				passed[i] += f.points
			}
		}
		assert.GreaterOrEqual(t, slices.Min(passed), 12, "of 20 intervals")
		assert.LessOrEqual(t, slices.Max(passed), 21, "of 20 intervals")
		assert.Empty(t, r.warnings())
	})
}

func TestOneUnsteadySenderIsNotTakenForSeveral(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 100)
		passed := 0
		for scrape := range 400 {
			r.wait(r.step)
			md := pmetric.NewMetrics()
			for _, f := range all {
				if r.rand.IntN(10) == 0 {
					continue
				}
				f.scrape(md, r.now.Add(time.Duration(r.rand.Int64N(int64(3*time.Second)))))
				attributes := md.ResourceMetrics().At(md.ResourceMetrics().Len() - 1).Resource().Attributes()
				attributes.PutStr("process.command_line", fmt.Sprint("postgres: query ", r.rand.IntN(2)))
				attributes.PutStr("service.version", fmt.Sprint(scrape/100))
			}
			r.send(md)
			passed += r.out.ResourceMetrics().Len()
		}
		assert.Empty(t, r.warnings())
		assert.InDelta(t, 52, passed/len(all), 2)
	})
}
