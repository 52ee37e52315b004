package join

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/wire"
)

// rosterHost admits to its roster. An applicant named "unsure" meets a datastore that does not answer.
type rosterHost struct{ host }

func (h rosterHost) Admit(_ context.Context, a cluster.Applicant) (w Welcome, err error) {
	if a.Name == "unsure" {
		return w, errors.New("no answer")
	}
	if h.Roster, err = h.Roster.Admit(a, h.Settings); err != nil {
		return w, err
	}
	entry, _ := h.Roster.ByName(a.Name)
	w.Membership, err = h.Cluster.Membership(entry.Member)
	return w, err
}

func TestNumbersFollowEachOther(t *testing.T) {
	c := clustertest.New(t)
	h := rosterHost{host{c, c.Add("server", cluster.Server)}}
	gate, _ := NewGate(h.own.Self.Key, slog.New(slog.DiscardHandler))
	gate.Open(h)
	ask := func(key identity.Key, name string, capabilities cluster.Capabilities) cluster.Number {
		conn := connect(t, key, func(conn net.Conn) { gate.Serve(t.Context(), conn, nil) })
		transcript, _ := newTranscript(conn, cluster.Agent, key.PublicKey())
		proof := token.Derive(c.AgentSecret).Prove(transcript.parts(fromNode)...)
		_ = wire.Send(conn, petition{Proof: proof, Role: cluster.Agent, Name: name, Capabilities: capabilities})
		if _, err := wire.Receive[answer](conn, wire.FromMember); err != nil {
			t.Fatal(err)
		}
		entry, _ := c.Roster.ByID(key.ID())
		return entry.Number
	}
	capable, key := cluster.OwnCapabilities(), identity.NewKey()
	first := ask(key, "a", capable)
	got := []cluster.Number{
		ask(key, "a", capable),               // asks again
		ask(identity.NewKey(), "a", capable), // is refused
		ask(identity.NewKey(), "released", nil),
		ask(identity.NewKey(), "b", capable),
		ask(identity.NewKey(), "unsure", capable),
		ask(identity.NewKey(), "c", capable),
	}
	if want := []cluster.Number{first, 0, 0, first + 1, 0, first + 3}; first == 0 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if other := new(Numbers).Take(); max(other, first)-min(other, first) < 1000 {
		t.Errorf("another process starts at %d, and this one at %d", other, first)
	}
}
