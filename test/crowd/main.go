// Crowd is many simulated agents in one process. Each joins and links as a real one does, and then only listens:
// what real ones do with the news would be done on machines of their own. Asked for its status, each claims to be ready.
//
//	crowd TOKEN SERVER:PORT...
//
// On 127.0.0.1:8080, /grow/N has agents join until there are N. /move/ADDRESS gives them consecutive addresses of this
// host, and prints the seconds until each was linked to every server again. Both answer once every agent has been told
// where every other is.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/join"
)

type crowd struct {
	servers []netip.AddrPort
	token   token.Key
	agents  []*agent
	// book is the first agent's. It holds what every one's would in the end.
	book   *addrbook.Book
	reader reader
	// dialling bounds the handshakes under way. Those of thousands would all time out, on cores that the servers share.
	dialling chan struct{}
}

func main() {
	c := &crowd{token: token.Derive(must(token.Parse(os.Args[1])).Secret), reader: reader{known: map[string]stamp{}}, dialling: make(chan struct{}, 32)}
	for _, server := range os.Args[2:] {
		c.servers = append(c.servers, netip.MustParseAddrPort(server))
	}
	http.HandleFunc("/grow/{size}", func(_ http.ResponseWriter, r *http.Request) { c.grow(must(strconv.Atoi(r.PathValue("size")))) })
	http.HandleFunc("/move/{first}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, c.move(netip.MustParseAddr(r.PathValue("first"))).Seconds())
	})
	log.Fatal((&http.Server{Addr: "127.0.0.1:8080", ReadHeaderTimeout: time.Second}).ListenAndServe())
}

// grow links the new agents once all have joined.
func (c *crowd) grow(size int) {
	old := len(c.agents)
	for len(c.agents) < size {
		c.agents = append(c.agents, c.enrol(fmt.Sprintf("%s-%02d", must(os.Hostname()), len(c.agents)+1)))
	}
	c.link(c.agents[old:])
	c.awaitTold()
}

func (c *crowd) move(address netip.Addr) (linked time.Duration) {
	began := time.Now()
	for _, a := range c.agents {
		a.moveTo(address)
		address = address.Next()
	}
	c.link(c.agents)
	linked = time.Since(began)
	c.awaitTold()
	return linked
}

func (c *crowd) enrol(name string) *agent {
	self := identity.Self{Key: identity.NewKey(), Lineage: identity.Lineage{}.Next()}
	joined := must(join.Applicant{Key: self.Key, Name: name, Role: cluster.Agent, TokenKey: c.token}.Ask(context.Background(), c.servers[0], nil))
	a := &agent{crowd: c, self: self, book: must(addrbook.New(self, joined.Welcome.Membership, addrbook.Stored{})), heard: map[identity.ID]uint64{}}
	c.book = cmp.Or(c.book, a.book)
	a.moveTo(joined.Local.Addr())
	a.answerCommands(name, c.book)
	return a
}

// link returns once each of these has had a link to every server.
func (c *crowd) link(agents []*agent) {
	var all sync.WaitGroup
	for _, a := range agents {
		for _, server := range c.servers {
			all.Add(1)
			go a.keepLinked(a.stay, a.endpoint, server, sync.OnceFunc(all.Done))
		}
	}
	all.Wait()
}

func (c *crowd) awaitTold() {
	serials := map[identity.ID]uint64{}
	for _, a := range c.agents {
		serials[a.self.Key.ID()] = a.book.Own().Serial
	}
	for _, a := range c.agents {
		for !a.hasHeard(serials) {
			time.Sleep(10 * time.Millisecond)
		}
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
