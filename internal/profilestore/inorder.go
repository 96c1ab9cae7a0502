// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import "slices"

// visitInOrder passes the items of an unordered source to visit, in order, and holds
// at most twice batch of them at a time. To do so it reads the source once for each
// batch, and takes the smallest items that are larger than the last one visited.
// It stops at the first error of the source or of visit.
func visitInOrder[T any](source func(add func(T)) error, compare func(a, b T) int, batch int, visit func(T) error) error {
	var held []T
	var visited *T
	for {
		held = held[:0]
		// After the first drop, no item above held[batch-1] can belong to this batch.
		dropped := false
		trim := func() {
			slices.SortFunc(held, compare)
			if len(held) > batch {
				held = held[:batch]
				dropped = true
			}
		}
		err := source(func(item T) {
			if visited != nil && compare(item, *visited) <= 0 {
				return
			}
			if dropped && compare(item, held[batch-1]) > 0 {
				return
			}
			held = append(held, item)
			if len(held) == 2*batch {
				trim()
			}
		})
		if err != nil {
			return err
		}
		trim()
		for _, item := range held {
			if err = visit(item); err != nil {
				return err
			}
		}
		if !dropped {
			return nil
		}
		visited = new(held[batch-1])
	}
}
