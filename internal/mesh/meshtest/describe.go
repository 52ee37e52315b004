package meshtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
)

// describe names the peers that a node is linked to, or says why it has ended.
func (n *node) describe() string {
	ended := context.Cause(n.life)
	// Only the reason is shown: who gave it, and in which words, depends on who was asked first.
	if away, ok := errors.AsType[link.TurnedAway](ended); ok {
		ended = away.Refusal
	}
	if refusal, ok := errors.AsType[*cluster.Refusal](ended); ok {
		return fmt.Sprintf("refused (%s)", refusal.Reason)
	}
	if ended != nil {
		return firstLine(ended)
	}
	links := n.mesh.Load()
	if links == nil {
		return "joining"
	}
	var peers []string
	for _, l := range links.Links() {
		peers = append(peers, l.Peer.Name)
	}
	if peers == nil {
		return "alone"
	}
	slices.Sort(peers)
	return strings.Join(slices.Compact(peers), " ")
}

func describeConditions(n *node) string {
	return lines(n.conditions.List(), func(c health.Condition) string { return fmt.Sprintf("%s: %s", c.Code, c.Message) })
}

func describePeers(links *mesh.Mesh) string {
	return lines(links.Book.Peers(), func(p addrbook.Peer) string {
		if !links.Seen(p.ID()) {
			return fmt.Sprintf("%s, last at %s", p.Name, p.Address)
		}
		return fmt.Sprintf("%s at %s", p.Name, p.Address)
	})
}

func describeDisabled(addons cluster.Addons) string {
	off := slices.DeleteFunc(slices.Sorted(maps.Keys(addons.Off)), addons.On)
	return fmt.Sprint(off)
}

func describeRoster(roster cluster.Roster) string {
	var names []string
	for _, e := range roster.Entries {
		names = append(names, e.Name)
	}
	return fmt.Sprintf("%s; %d removed", strings.Join(names, " "), len(roster.Removed))
}

func lines[T any](items []T, describe func(T) string) string {
	var text strings.Builder
	for _, item := range items {
		fmt.Fprintln(&text, describe(item))
	}
	return text.String()
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
