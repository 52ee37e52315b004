package device

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// settle gives each key and each range to one peer. Members state their own keys and addresses, so two may have the
// same: one that is off and the one that got its address since, or one that lies and its victim.
func settle(peers []Peer) (settled []Peer) {
	peers = slices.SortedFunc(slices.Values(peers), func(a, b Peer) int {
		// Only the holder of a key can have a path with it.
		return cmp.Or(trueFirst(!a.Since.IsZero(), !b.Since.IsZero()), bytes.Compare(a.Key[:], b.Key[:]), a.Carries[0].Compare(b.Carries[0]))
	})
	keys := map[wgtypes.Key]bool{}
	owners := map[netip.Prefix]wgtypes.Key{}
	for _, p := range peers {
		if keys[p.Key] {
			continue
		}
		keys[p.Key] = true
		settled = append(settled, p)
		for _, r := range p.Carries {
			answersThere := !p.Since.IsZero() && r.IsSingleIP() && r.Addr() == p.Endpoint.Addr()
			if _, taken := owners[r]; !taken || answersThere {
				owners[r] = p.Key
			}
		}
	}
	for i, p := range settled {
		settled[i].Carries = slices.DeleteFunc(slices.Clone(p.Carries), func(r netip.Prefix) bool { return owners[r] != p.Key })
	}
	return settled
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
