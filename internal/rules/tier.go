// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

// list and element are what all of pdata's slices and their elements have in common.
type (
	list[E any] interface {
		Len() int
		At(int) E
		AppendEmpty() E
		RemoveIf(func(E) bool)
	}
	element[E any] interface {
		MoveTo(E)
		CopyTo(E)
	}
)

// A tier walks one level of a batch. Each signal is a stack of tiers.
//
// A resource is walked twice while it is in the CPU's cache: decide reads it, and
// writes the plan; apply carries that out, and descends only where fates are mixed.
// So every condition sees the data as it arrived.
type tier[E element[E], L list[E]] struct {
	walk  *walk
	level level
	slot  *E      // in the cursor
	enter func(E) // optional: sets the rest of the cursor
	// into returns the list in an output to which elements of this tier are added.
	into func(output int) L

	// For a tier of items, and optional.
	taken func(E, *frame)

	// For a tier of containers.
	decideChildren func(E, *frame) fate
	applyChildren  func(E) (emptied bool)
	copyHeader     func(from, to E) // all but the children
	current        E                // the container that is being split
	serial         uint64           // changes with current
	shells         []shell[E]       // by output

	applyNext func(E) bool // bound once, as a method value allocates
}

// A shell stands for the current container in another output.
type shell[E any] struct {
	serial  uint64
	element E
}

func newTier[E element[E], L list[E]](w *walk, l level, slot *E) *tier[E, L] {
	t := &tier[E, L]{walk: w, level: l, slot: slot, shells: make([]shell[E], len(w.table.outputs))}
	t.applyNext = t.applyOne
	return t
}

// containerOf returns the tier above child.
func containerOf[L list[E], E element[E], C element[C], CL list[C]](child *tier[C, CL], children func(E) CL, slot *E, enter func(E), copyHeader func(from, to E)) *tier[E, L] {
	t := newTier[E, L](child.walk, child.level-1, slot)
	t.enter, t.copyHeader = enter, copyHeader
	t.decideChildren = func(e E, f *frame) fate { return child.decide(children(e), f) }
	t.applyChildren = func(e E) bool { return child.apply(children(e)) }
	child.into = func(output int) CL { return children(t.shell(output)) }
	return t
}

// decide returns the fate that all of elements share. If that is mixed, it has added theirs to the plan.
func (t *tier[E, L]) decide(elements L, above *frame) fate {
	w, n := t.walk, elements.Len()
	if n == 0 {
		return dropped
	}
	if t.decideChildren == nil && above.settled() && !w.thorough {
		return w.take(above, n)
	}
	start := len(w.plan)
	shared := t.plan(elements, 0, n, above)
	if shared == mixed && w.inPlace {
		w.read = start
		elements.RemoveIf(t.applyNext)
		shared = kept
	}
	if shared != mixed {
		w.plan = w.plan[:start]
	}
	return shared
}

// plan adds the fates of a range of elements to the plan, and returns the one that they share.
func (t *tier[E, L]) plan(elements L, from, to int, above *frame) (shared fate) {
	w := t.walk
	enters := !above.settled() || w.thorough
	for i := from; i < to; i++ {
		e, f := elements.At(i), above
		if enters {
			if *t.slot = e; t.enter != nil {
				t.enter(e)
			}
			w.advance(t.level)
			f = w.items.step(t.level, above)
		}
		at := len(w.plan)
		w.plan = append(w.plan, mixed)
		var own fate
		if t.decideChildren != nil {
			own = t.decideChildren(e, f)
		} else if own = w.take(f, 1); w.thorough {
			t.review(e, f, own)
		}
		if w.plan[at] = own; i == from {
			shared = own
		} else if own != shared {
			shared = mixed
		}
	}
	return shared
}

func (t *tier[E, L]) review(item E, f *frame, own fate) {
	w := t.walk
	if w.observe != nil {
		w.observe(&w.items, f, f.rule+1)
	}
	if t.taken != nil && own != dropped {
		t.taken(item, f)
	}
}

// apply carries out the plan for elements whose fates are mixed.
func (t *tier[E, L]) apply(elements L) (emptied bool) {
	elements.RemoveIf(t.applyNext)
	return elements.Len() == 0
}

// applyOne sends e to its outputs, and reports whether it leaves the incoming batch.
func (t *tier[E, L]) applyOne(e E) (leaves bool) {
	w := t.walk
	own := w.plan[w.read]
	w.read++
	if own == mixed {
		t.current = e
		t.serial++
		return t.applyChildren(e)
	}
	r := &w.table.routes[own]
	for i, output := range r.others {
		if to := t.into(output).AppendEmpty(); r.stays || i < len(r.others)-1 {
			e.CopyTo(to)
		} else {
			e.MoveTo(to)
		}
	}
	return !r.stays
}

func (t *tier[E, L]) shell(output int) E {
	s := &t.shells[output]
	if s.serial != t.serial {
		s.serial, s.element = t.serial, t.into(output).AppendEmpty()
		t.copyHeader(t.current, s.element)
	}
	return s.element
}

// batchOf puts a tier of resources on top, and returns the function that walks a batch.
// output returns the batch of an output.
func batchOf[B any, E element[E], L list[E]](t *tier[E, L], resources func(B) L, output func(int) B) func(B) {
	w := t.walk
	t.into = func(i int) L { return resources(output(i)) }
	// Once the batch is refused, the rest of it is only counted.
	refused := &frame{next: levels, rule: w.table.defaultRule()}
	var (
		elements L
		next     int
	)
	decide := func() {
		above := &w.items.root
		if w.refusal != nil {
			above = refused
		}
		w.plan = w.plan[:0]
		t.plan(elements, next, next+1, above)
		w.read, next = 0, next+1
	}
	// RemoveIf has not yet moved the element that it asks about.
	decideAndApply := func(e E) bool {
		decide()
		return w.refusal == nil && t.applyOne(e)
	}
	return func(batch B) {
		if elements, next = resources(batch), 0; w.observe == nil {
			elements.RemoveIf(decideAndApply)
		} else {
			for range elements.Len() {
				decide()
			}
		}
		elements = *new(L)
	}
}
