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

// A tier carries out the plan at one level of a batch. Each signal is a stack of tiers.
//
// A resource is walked twice while it is in the CPU's cache. Its signal's loops read it and write
// the plan; the tiers then move or remove its elements, and descend only where fates are mixed.
// So every condition sees the data as it arrived.
type tier[E element[E], L list[E]] struct {
	walk *walk
	// into returns the list in an output to which elements of this tier are added.
	into func(output int) L

	// For a tier of containers.
	applyChildren func(E) (emptied bool)
	copyHeader    func(from, to E) // all but the children
	current       E                // the container that is being split
	serial        uint64           // changes with current
	shells        []shell[E]       // by output

	applyNext func(E) bool // bound once, as a method value allocates
}

// A shell stands for the current container in another output.
type shell[E any] struct {
	serial  uint64
	element E
}

func newTier[E element[E], L list[E]](w *walk) *tier[E, L] {
	t := &tier[E, L]{walk: w, shells: make([]shell[E], len(w.table.outputs))}
	if t.applyNext = t.applyOne; w.inPlace {
		t.applyNext = func(E) bool { return w.nextFate() == dropped }
	}
	return t
}

// containerOf returns the tier above child.
func containerOf[L list[E], E element[E], C element[C], CL list[C]](child *tier[C, CL], children func(E) CL, copyHeader func(from, to E)) *tier[E, L] {
	t := newTier[E, L](child.walk)
	t.copyHeader = copyHeader
	t.applyChildren = func(e E) bool { return child.apply(children(e)) }
	child.into = func(output int) CL { return children(t.shell(output)) }
	return t
}

// conclude gives the container at that place in the plan the fate that its elements share.
// Theirs follow it in the plan, and stay there only if they are mixed.
func (t *tier[E, L]) conclude(at int, elements L) {
	w, shared := t.walk, dropped
	if fates := w.plan[at+1:]; len(fates) > 0 {
		shared = fates[0]
		for _, own := range fates[1:] {
			if own != shared {
				shared = mixed
				break
			}
		}
	}
	if shared == mixed {
		if !w.inPlace {
			return
		}
		w.read, shared = at+1, kept
		elements.RemoveIf(t.applyNext)
	}
	w.plan = append(w.plan[:at], shared)
}

// apply carries out the plan for elements whose fates are mixed.
func (t *tier[E, L]) apply(elements L) (emptied bool) {
	elements.RemoveIf(t.applyNext)
	return elements.Len() == 0
}

// applyOne sends e to its outputs, and reports whether it leaves the incoming batch.
func (t *tier[E, L]) applyOne(e E) (leaves bool) {
	w := t.walk
	own := w.nextFate()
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
// output returns the batch of an output, and decide writes the plan of one resource.
func batchOf[B any, E element[E], L list[E]](t *tier[E, L], resources func(B) L, output func(int) B, decide func(E)) func(B) {
	w := t.walk
	t.into = func(i int) L { return resources(output(i)) }
	visit := func(e E) (leaves bool) {
		w.plan = w.plan[:0]
		decide(e)
		if w.read = 0; w.inPlace {
			return w.nextFate() == dropped
		}
		return w.refusal == nil && t.applyOne(e)
	}
	return func(batch B) {
		elements := resources(batch)
		if w.observe == nil {
			elements.RemoveIf(visit)
			return
		}
		for i := range elements.Len() {
			w.plan = w.plan[:0]
			decide(elements.At(i))
		}
	}
}
