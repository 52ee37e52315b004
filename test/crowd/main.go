// Crowd is many simulated agents in one process. Each joins and links as a real one does, and then only listens:
// what real ones do with the news would be done on machines of their own. Asked for its status, each claims to be ready.
//
//	crowd SERVER:PORT TOKEN
//
// On 127.0.0.1:8080, /grow/N has agents join until there are N, and /reconnect has all hang up and link again. Both
// answer once the server has told every agent that it sees them all.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/join"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

type crowd struct {
	server netip.AddrPort
	token  token.Key
	agents []*agent
	// book is the first agent's. It holds what every one's would.
	book *addrbook.Book
}

type agent struct {
	endpoint *link.Endpoint
	link     *link.Link
	// complete is whether the server has said, on the present link, that nobody is absent.
	complete *observe.Value[bool]
	commands wire.Mux[wire.None]
}

func main() {
	c := &crowd{server: netip.MustParseAddrPort(os.Args[1]), token: token.Derive(must(token.Parse(os.Args[2])).Secret)}
	http.HandleFunc("/grow/{size}", func(_ http.ResponseWriter, r *http.Request) { c.grow(must(strconv.Atoi(r.PathValue("size")))) })
	http.HandleFunc("/reconnect", func(http.ResponseWriter, *http.Request) { c.reconnect() })
	log.Fatal((&http.Server{Addr: "127.0.0.1:8080", ReadHeaderTimeout: time.Second}).ListenAndServe())
}

func (c *crowd) grow(size int) {
	for len(c.agents) < size {
		a := c.enrol(fmt.Sprintf("%s-%02d", must(os.Hostname()), len(c.agents)+1))
		c.agents = append(c.agents, a)
		a.connect(c.server, addrbook.Offer{})
		c.book.Add(a.link.Peer.Entry)
	}
	c.settle()
}

func (c *crowd) reconnect() {
	for _, a := range c.agents {
		a.link.Close()
	}
	opening := c.book.Exchange().Next()
	var all sync.WaitGroup
	for _, a := range c.agents {
		all.Go(func() { a.connect(c.server, opening) })
	}
	all.Wait()
	c.settle()
}

func (c *crowd) settle() {
	for _, a := range c.agents {
		check(observe.Until(a.link.Life(), a.complete.Get, a.complete))
	}
}

func (c *crowd) enrol(name string) *agent {
	self := identity.Self{Key: identity.NewKey(), Lineage: identity.Lineage{}.Next()}
	joined := must(join.Applicant{Key: self.Key, Name: name, Role: cluster.Agent, TokenKey: c.token}.Ask(context.Background(), c.server, nil))
	b, at := must(addrbook.New(self, joined.Welcome.Membership, addrbook.Stored{})), joined.Local.Addr()
	check(b.Publish(addrbook.NodeInfo{Build: version.This(), Address: at, Addresses: []netip.Addr{at}}))
	c.book = cmp.Or(c.book, b)
	c.book.Add(b.Own())
	a := &agent{endpoint: must(link.NewEndpoint(self, b, wire.OrSystem(nil), func(link.Peer, link.Purpose) *cluster.Refusal { return nil }))}
	a.answerCommands(name, c.book)
	return a
}

func (a *agent) connect(server netip.AddrPort, opening addrbook.Offer) {
	ctx := context.Background()
	a.link, a.complete = must(link.New(ctx, must(a.endpoint.Dial(ctx, server, link.Control)), true)), &observe.Value[bool]{}
	_, stream, err := mesh.Gossip.Stream(ctx, a.link, wire.None{})
	check(err)
	check(wire.Send(stream, mesh.Bulletin{Offer: opening}))
	go listen(stream, a.complete)
	go a.serve(a.link)
}

func listen(stream net.Conn, complete *observe.Value[bool]) {
	for {
		news, err := wire.Receive[mesh.Bulletin](stream, wire.FromMember)
		if err != nil {
			return
		}
		complete.Set(news.Presence != nil && len(news.Presence.Absent) == 0)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
