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
	enter func(E) // points the cursor at the element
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

func newTier[E element[E], L list[E]](w *walk, l level, enter func(E)) *tier[E, L] {
	t := &tier[E, L]{walk: w, level: l, enter: enter, shells: make([]shell[E], len(w.table.outputs))}
	t.applyNext = t.applyOne
	return t
}

// containerOf returns the tier above child.
func containerOf[L list[E], E element[E], C element[C], CL list[C]](child *tier[C, CL], children func(E) CL, enter func(E), copyHeader func(from, to E)) *tier[E, L] {
	t := newTier[E, L](child.walk, child.level-1, enter)
	t.copyHeader = copyHeader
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
	start, shared := len(w.plan), mixed
	for i := range n {
		if own := t.decideOne(elements.At(i), above); i == 0 {
			shared = own
		} else if own != shared {
			shared = mixed
		}
	}
	if shared != mixed {
		w.plan = w.plan[:start]
	}
	return shared
}

func (t *tier[E, L]) decideOne(e E, f *frame) fate {
	w := t.walk
	if !f.settled() || w.thorough {
		t.enter(e)
		w.advance(t.level)
		f = w.items.step(t.level, f)
	}
	at := len(w.plan)
	w.plan = append(w.plan, mixed)
	var own fate
	if t.decideChildren != nil {
		own = t.decideChildren(e, f)
	} else if own = w.take(f, 1); w.thorough {
		if w.observe != nil {
			w.observe(&w.items, f, f.rule+1)
		}
		if t.taken != nil && own != dropped {
			t.taken(e, f)
		}
	}
	w.plan[at] = own
	return own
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
	decide := func(e E) {
		w.plan, w.read = w.plan[:0], 0
		if w.refusal == nil {
			t.decideOne(e, &w.items.root)
		} else {
			t.decideOne(e, refused)
		}
	}
	decideAndApply := func(e E) bool {
		decide(e)
		return w.refusal == nil && t.applyOne(e)
	}
	return func(batch B) {
		elements := resources(batch)
		if w.observe == nil {
			elements.RemoveIf(decideAndApply)
		} else {
			for i := range elements.Len() {
				decide(elements.At(i))
			}
		}
	}
}
