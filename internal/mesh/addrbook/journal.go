package addrbook

import (
	"cmp"
	"iter"
	"slices"

	"rove/internal/cluster/identity"
)

// journal is the order in which members' node infos were entered, so that finding what is new costs no more than that is.
type journal struct {
	// edition counts the node infos that were entered, and latest holds the count at each member's last.
	edition uint64
	latest  map[identity.ID]uint64
	// lines are in order, and some are superseded.
	lines []line
}

type line struct {
	edition uint64
	id      identity.ID
}

func (j *journal) enter(id identity.ID) {
	if j.latest == nil {
		j.latest = map[identity.ID]uint64{}
	}
	j.edition++
	j.latest[id] = j.edition
	j.lines = append(j.lines, line{j.edition, id})
	if len(j.lines) > 2*len(j.latest) {
		j.lines = slices.DeleteFunc(j.lines, j.superseded)
	}
}

func (j *journal) forget(id identity.ID) { delete(j.latest, id) }

func (j *journal) superseded(l line) bool { return j.latest[l.id] != l.edition }

// after yields the members whose last node info is later than an edition, in order.
func (j *journal) after(edition uint64) iter.Seq2[uint64, identity.ID] {
	return func(yield func(uint64, identity.ID) bool) {
		first, _ := slices.BinarySearchFunc(j.lines, edition+1, func(l line, edition uint64) int { return cmp.Compare(l.edition, edition) })
		for _, l := range j.lines[first:] {
			if !j.superseded(l) && !yield(l.edition, l.id) {
				return
			}
		}
	}
}
