package advertise

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
)

func TestAMoveIsPublishedAtOnce(t *testing.T) {
	own := clustertest.New(t).Add("s1", cluster.Server)
	synctest.Test(t, func(t *testing.T) {
		var address observe.Value[nodeip.State]
		p := Publisher{Config: config.Config{Role: cluster.Server, DisableAgent: true}, Book: meshtest.Book(t, own, "10.0.0.9"), Address: &address, Addons: &observe.Value[cluster.Addons]{}}
		go p.Run(t.Context(), nil)
		for _, addr := range []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")} {
			address.Set(nodeip.State{Choice: nodeip.Choice{Addr: addr}})
			synctest.Wait()
			if info := p.Book.Own(); info.Address != addr || !slices.Equal(info.Addresses, []netip.Addr{addr}) {
				t.Errorf("got %s and %s, want %s", info.Address, info.Addresses, addr)
			}
		}
		serial := p.Book.Own().Serial
		if err := p.Publish(t.Context()); err != nil || p.Book.Own().Serial != serial {
			t.Errorf("the same info was published again: %v", err)
		}
	})
}

func TestNodeInfoSuitsTheRole(t *testing.T) {
	ssh := wellknown.Port{Protocol: "TCP", Number: 22}
	for want, c := range map[string]config.Config{
		`port 6443, host "box", pods true`:  {Role: cluster.Server, APIPort: 6443},
		`port 6443, host "box", pods false`: {Role: cluster.Server, APIPort: 6443, DisableAgent: true},
		`port 0, host "", pods true`:        {Role: cluster.Agent, APIPort: 6443},
	} {
		info := Publisher{Config: c}.describe(inputs{}, "Box", append(wellknown.Own(6443), ssh))
		if got := fmt.Sprintf("port %d, host %q, pods %t", info.Port, info.HostName, info.Node != nil); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if !slices.Equal(info.Listening, []wellknown.Port{ssh}) {
			t.Errorf("the other programs' ports are %v", info.Listening)
		}
	}
}

func TestNodeInfoStaysWithinWhatPeersAccept(t *testing.T) {
	c := clustertest.New(t)
	p := Publisher{Config: config.Config{Role: cluster.Agent}, Book: meshtest.Book(t, c.Add("a1", cluster.Agent), "10.0.0.1"), Address: &observe.Value[nodeip.State]{}}
	for i := range byte(2 * addrbook.MaxAddresses) {
		p.Config.ExternalIPs = append(p.Config.ExternalIPs, netip.AddrFrom4([4]byte{203, 0, 113, i + 1}))
	}
	if err := p.Publish(t.Context()); err != nil {
		t.Fatal(err)
	}
	if entry, err := p.Book.Own().Signed.Open(p.Book.CA()); err != nil || len(entry.External) != addrbook.MaxAddresses {
		t.Errorf("got %d addresses: %v", len(entry.External), err)
	}
}
