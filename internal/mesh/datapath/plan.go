// Package datapath is the process through which a node's pods reach the API, and in which CoreDNS runs. It outlives
// rove, as pods do. Each start of rove starts another, which takes over from the last with no connection lost.
//
// So a process of one version reads the next version's plan, and hands its connections to that. Both formats only grow.
package datapath

import (
	"context"
	"crypto/rand"
	"net/netip"
	"path/filepath"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/mesh"
)

// Dir is the folder in which rove and the data path meet.
type Dir string

// Host is this machine's. A reboot empties it.
const Host Dir = datadir.Runtime + "/datapath"

// plan is rove's orders. A process runs for as long as the file exists.
func (d Dir) plan() string { return filepath.Join(string(d), "plan.json") }

// socket is where the next process asks for the connections.
func (d Dir) socket() string { return filepath.Join(string(d), "handover.sock") }

// lock is shared by the processes that run.
func (d Dir) lock() string { return filepath.Join(string(d), "lock") }

// Plan is what rove last knew of the way to the API.
type Plan struct {
	Listen netip.AddrPort `json:"listen"`
	// Writer tells one run of rove from the next, which begins with no links and so says nothing of them.
	Writer  string   `json:"writer"`
	Servers []Server `json:"servers"`
}

// Server is where a server is, or was.
type Server struct {
	Addr  netip.AddrPort `json:"address"`
	Local bool           `json:"local,omitempty"`
	Ready bool           `json:"ready,omitempty"`
	// Link tells one link to it from the next. It is zero while there is none.
	Link int64 `json:"link,omitempty"`
}

// Planner keeps the plan in step with a node's links.
type Planner struct {
	Dir    Dir
	Listen netip.AddrPort
	Mesh   *mesh.Mesh
	// Own is where this node's API server would be, and Serving is whether that is ready.
	Own     netip.AddrPort
	Serving observe.Reader[bool]

	// Written is whether there is a plan of this run's.
	Written observe.Value[bool]
}

// Run plans until ctx ends, which has to be no later than the links do.
func (p *Planner) Run(ctx context.Context, report func(error)) {
	writer := rand.Text()
	observe.Reconciler[[]Server]{
		Want:   observe.View(p.servers, p.Mesh, p.Mesh.Book, p.Serving),
		Report: report,
		Apply: func(ctx context.Context, servers []Server) error {
			if ctx.Err() != nil {
				return ctx.Err() // links that end with rove say nothing of their paths
			}
			if err := fsutil.Save(p.Dir.plan(), Plan{p.Listen, writer, servers}); err != nil {
				return err
			}
			p.Written.Set(true)
			return nil
		},
	}.Run(ctx)
}

func (p *Planner) servers() (servers []Server) {
	if p.Mesh.Book.Own().IsServer() {
		servers = append(servers, Server{Addr: p.Own, Local: true, Ready: p.Serving.Get()})
	}
	links := p.Mesh.Servers()
	for _, peer := range p.Mesh.Book.Peers() {
		if !peer.IsServer() {
			continue
		}
		server := Server{Addr: peer.Worked}
		for _, l := range links {
			if l.ID == peer.ID() {
				server = Server{Addr: l.Remote, Ready: l.Serving, Link: l.Since.UnixNano()}
			}
		}
		if server.Addr.IsValid() {
			servers = append(servers, server)
		}
	}
	return servers
}
