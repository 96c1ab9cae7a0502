// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// rank orders the claims on a place; lower is better. Rules come in their order,
// then leaks, then usage from heavy to idle, then processes of unknown workloads.
func (c *Classifier) rank(p *process) int32 {
	afterRules := int32(len(c.cfg.Rules))
	switch p.Reason {
	case ringstore.ReasonRule:
		return p.rule
	case ringstore.ReasonLeak:
		return afterRules
	case ringstore.ReasonNew:
		return afterRules + ringstore.Rings
	}
	return afterRules + int32(p.Want)
}

func (c *Classifier) wanted(p *process, rule int) (uint8, ringstore.Reason) {
	switch {
	case rule != NoRule:
		return c.cfg.Rules[rule].Ring, ringstore.ReasonRule
	case p.Floors.Suspect != 0:
		return c.cfg.LeakRing, ringstore.ReasonLeak
	}
	return p.Usage, p.Basis
}

// assign decides the ring of a process for a new scrape.
func (c *Classifier) assign(p *process, rule int, now int64) {
	want, reason := c.wanted(p, rule)
	same := p.Present && want == p.Want && reason == p.Reason && rule == int(p.rule)
	if same && c.stays(p) {
		return
	}

	before, wasSpilled := p.Ring, same && p.Ring > p.Want
	wasPresent, wasOverRule := p.Present, p.OverRule
	c.census(p, -1)
	c.tally(p, -1)
	if rule != int(p.rule) {
		c.returnTicket(p, now)
		c.setRule(p, rule)
	}
	p.Want, p.Reason = want, reason
	c.takeTicket(p, now)
	p.Ring = c.place(p, now)
	if !wasPresent {
		p.host.enter(p)
	}
	c.tally(p, +1)
	c.census(p, +1)

	if moved := p.Ring != before; p.Since == 0 {
		p.Since = now
	} else if moved {
		copy(p.Past[1:], p.Past[:])
		p.Past[0], p.Since = ringstore.Stay{Since: p.Since, Ring: before}, now
		c.stats.Moves[p.Ring]++
	}
	if !same || p.Ring != before || p.OverRule != wasOverRule {
		c.markDirty(p)
	}
	if p.Ring > p.Want {
		if !wasSpilled {
			c.stats.Causes[c.cause(p)].Spills++
		}
		c.logSpill(p)
	}
}

// stays is the fast path of assign: nothing is open to the process, and nobody can displace it.
func (c *Classifier) stays(p *process) bool {
	h := p.host
	if h.rings[p.Ring].mustYield(c.cfg.Budgets[p.Ring], c.rank(p)) {
		return false
	}
	if p.Ring == p.Want {
		return true
	}
	if p.OverRule && h.rulePool(p.rule).held < c.cfg.Rules[p.rule].Budget {
		return false
	}
	for ring := p.bestRing(); ring < p.Ring; ring++ {
		if budget := c.cfg.Budgets[ring]; budget == 0 || h.rings[ring].held < budget {
			return false
		}
	}
	c.logSpill(p)
	return true
}

// bestRing is the first ring that is open to a process.
func (p *process) bestRing() uint8 {
	if p.OverRule {
		return p.Want + 1
	}
	return p.Want
}

// place finds the first ring with room, and gives up the old place if that is another.
// The process must not be in any tally.
func (c *Classifier) place(p *process, now int64) uint8 {
	h, rank := p.host, c.rank(p)
	ring := p.bestRing()
	for ; ring < Overflow; ring++ {
		pool, budget := &h.rings[ring], c.cfg.Budgets[ring]
		holders, reserved := pool.ahead(rank)
		if p.Present && ring == p.Ring {
			if budget == 0 || holders+reserved < budget {
				break
			}
			continue
		}
		if ring != p.Want {
			// A spill takes only room that no waiter needs.
			reserved = pool.waiting
		}
		if pool.claim(budget, reserved, now) {
			break
		}
	}
	if p.Present && ring != p.Ring {
		h.rings[p.Ring].vacate(c.cfg.Budgets[p.Ring], now, c.tick)
	}
	return ring
}

// tally adds a present process to the pools of its host, or takes it out.
func (c *Classifier) tally(p *process, n int32) {
	if !p.Present {
		return
	}
	rank := c.rank(p)
	p.host.rings[p.Ring].count(rank, n, 0)
	if p.Ring > p.Want && !p.OverRule {
		p.host.rings[p.Want].count(rank, 0, n)
	}
}

func (c *Classifier) setRule(p *process, rule int) {
	p.rule, p.RuleKey = int32(rule), 0
	if rule != NoRule {
		p.RuleKey = c.ruleKeys[rule]
	}
}

func (c *Classifier) ruleName(p *process) string {
	if p.rule == NoRule {
		return ""
	}
	return c.cfg.Rules[p.rule].Name
}

// takeTicket seeks a place in the budget of the process's rule, if that has one.
func (c *Classifier) takeTicket(p *process, now int64) {
	p.OverRule = false
	if p.rule == NoRule || p.ticket || c.cfg.Rules[p.rule].Budget == 0 {
		return
	}
	pool := p.host.rulePool(p.rule)
	if p.ticket = pool.claim(c.cfg.Rules[p.rule].Budget, 0, now); p.ticket {
		pool.held++
	}
	p.OverRule = !p.ticket
}

func (c *Classifier) returnTicket(p *process, at int64) {
	if p.ticket {
		pool := p.host.rulePool(p.rule)
		pool.held--
		pool.vacate(c.cfg.Rules[p.rule].Budget, at, c.tick)
		p.ticket = false
	}
}

// release frees the places of a process, which keeps its history.
func (c *Classifier) release(p *process) {
	c.census(p, -1)
	c.tally(p, -1)
	c.returnTicket(p, p.heldUntil())
	p.host.rings[p.Ring].vacate(c.cfg.Budgets[p.Ring], p.heldUntil(), c.tick)
	p.host.leave(p)
}

// heldUntil is when the last scrape that carried its ring ends. The processes
// of one scrape can have timestamps of their own, so it adds a few seconds.
func (p *process) heldUntil() int64 {
	return max(p.Seen, p.ahead) + min(cmp.Or(p.Cadence, p.host.cadence, assumedCadence), assumedCadence)/2
}

// lend classifies a process without keeping it. It borrows a spare place for
// most of a scrape interval, so that budgets hold for untracked processes too.
func (c *Classifier) lend(s *Sighting) Verdict {
	key, h := s.workloadKey(), c.hostOf(s)
	v := Verdict{Arm: NoArm}
	if c.trial.appliesTo(h, s.Time) {
		v.Arm = c.armOfWorkload(key)
	}
	now, cadence := s.Time, h.cadence
	if now == 0 {
		now = h.roundAt
	}
	if cadence == 0 {
		cadence = assumedCadence
	}
	borrow := func(pool *pool, budget int) bool {
		if now == 0 {
			return true // Without any timestamp there are no scrapes to count in.
		}
		ok := pool.claim(budget, pool.waiting, now)
		if ok {
			pool.vacate(budget, now+cadence*9/10, c.tick)
		}
		return ok
	}

	if s.Rule == NoRule {
		v.Ring, _ = c.startRing(key)
	} else if rule := c.cfg.Rules[s.Rule]; rule.Budget == 0 || borrow(h.rulePool(int32(s.Rule)), rule.Budget) {
		v.Ring = rule.Ring
	} else {
		v.Ring = rule.Ring + 1
	}
	for v.Ring < Overflow && !borrow(&h.rings[v.Ring], c.cfg.Budgets[v.Ring]) {
		v.Ring++
	}
	return v
}
