package cluster

import (
	"cmp"
	"maps"
	"slices"

	"rove/internal/cluster/identity"
)

// Number is a member's place in a run of joins. It is in the membership certificate, so a range of numbers can bar
// thousands of keys. Zero is none.
type Number uint64

// Range is the numbers from its first element to its second, both included.
type Range [2]Number

// Removals is a set of removed members. It needs a range for each run of joins and for each member that is still there,
// however many have gone. Its methods leave the original alone.
type Removals struct {
	// Numbers are sorted, and no two touch.
	Numbers []Range `json:"removedNumbers,omitempty"`
	// IDs are sorted. They are of members that had no number to go by.
	IDs []identity.ID `json:"removed,omitempty"`
}

// Has reports whether m was removed.
func (r Removals) Has(m Member) bool { return r.Lists(m.ID(), m.Number) }

// Lists is Has for a member of which only the ID and the number are known.
func (r Removals) Lists(id identity.ID, n Number) bool {
	_, byID := slices.BinarySearch(r.IDs, id)
	_, byNumber := r.find(n)
	return byID || byNumber
}

// find returns the index of the range that holds n.
func (r Removals) find(n Number) (int, bool) {
	i, _ := slices.BinarySearchFunc(r.Numbers, n, func(held Range, n Number) int { return cmp.Compare(held[1], n) })
	return i, n != 0 && i < len(r.Numbers) && r.Numbers[i][0] <= n
}

// Union returns the members of both sets. Those need not be in order.
func (r Removals) Union(other Removals) (union Removals) {
	union.IDs = slices.Concat(r.IDs, other.IDs)
	slices.Sort(union.IDs)
	union.IDs = slices.Compact(union.IDs)

	ranges := slices.Concat(r.Numbers, other.Numbers)
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a[0], b[0]) })
	for _, next := range ranges {
		if last := len(union.Numbers) - 1; last >= 0 && next[0]-1 <= union.Numbers[last][1] {
			union.Numbers[last][1] = max(union.Numbers[last][1], next[1])
		} else {
			union.Numbers = append(union.Numbers, next)
		}
	}
	return union
}

// Covers reports whether r has every member of other.
func (r Removals) Covers(other Removals) bool {
	for _, wanted := range other.Numbers {
		if i, found := r.find(wanted[0]); !found || r.Numbers[i][1] < wanted[1] {
			return false
		}
	}
	return !slices.ContainsFunc(other.IDs, func(id identity.ID) bool { return !r.Lists(id, 0) })
}

// Without returns the set with m taken out.
func (r Removals) Without(m Member) Removals {
	if i, found := slices.BinarySearch(r.IDs, m.ID()); found {
		r.IDs = slices.Concat(r.IDs[:i], r.IDs[i+1:])
	}
	if i, found := r.find(m.Number); found {
		halves := []Range{{r.Numbers[i][0], m.Number - 1}, {m.Number + 1, r.Numbers[i][1]}}
		halves = slices.DeleteFunc(halves, func(half Range) bool { return half[0] > half[1] })
		r.Numbers = slices.Concat(r.Numbers[:i], halves, r.Numbers[i+1:])
	}
	return r
}

// Removals returns the removals that the roster still names.
func (r Roster) Removals() Removals {
	var named Removals
	for _, id := range r.Removed {
		if n := r.RemovedNumbers[id]; n != 0 {
			named.Numbers = append(named.Numbers, Range{n, n})
		} else {
			named.IDs = append(named.IDs, id)
		}
	}
	return Removals{}.Union(named)
}

// RecentRemovals is how many removed IDs a compacted roster keeps, so that such a key is told why it cannot join again.
const RecentRemovals = 64

// Compacted forgets the removals that the stored cluster state holds, but for the most recent.
func (r Roster) Compacted(stored Removals) Roster {
	old := len(r.Removed) - RecentRemovals
	if old <= 0 {
		return r
	}
	numbers := maps.Clone(r.RemovedNumbers)
	var kept []identity.ID
	for i, id := range r.Removed {
		if i < old && stored.Lists(id, numbers[id]) {
			delete(numbers, id)
		} else {
			kept = append(kept, id)
		}
	}
	r.Removed = kept
	r.RemovedNumbers = numbers
	return r
}

// Unnumbered has every present member go by its ID when it is removed. A server that does not know of numbers may have
// given any of them a membership certificate without one.
func (r Roster) Unnumbered() Roster {
	r.Entries = slices.Clone(r.Entries)
	for i := range r.Entries {
		r.Entries[i].Number = 0
	}
	return r
}
