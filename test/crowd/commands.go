package main

import (
	"context"
	"net"
	"time"

	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// forward is how a server passes a command on.
const forward wire.Method[wire.None, wire.None] = "admin"

// answerCommands has the agent claim to be ready, with a path to each node in the book and no history.
func (a *agent) answerCommands(name string, book *addrbook.Book) {
	wire.HandleStream(&a.commands, forward, func(context.Context, wire.None, wire.None) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(conn net.Conn) { a.commands.Serve(context.Background(), wire.None{}, conn) }, nil
	})
	wire.Handle(&a.commands, report.GetEvents, func(context.Context, wire.None, time.Duration) (report.Events, error) {
		return report.Events{Node: name, Now: time.Now()}, nil
	})
	wire.Handle(&a.commands, report.GetStatus, func(context.Context, wire.None, wire.None) (report.Status, error) {
		s := report.Status{Ready: true, Node: report.Node{Name: name, Role: cluster.Agent}}
		for _, e := range book.Entries() {
			if e.Name != name {
				s.Peers = append(s.Peers, report.Peer{Node: report.Node{Name: e.Name, Role: e.Role}, State: report.Seen, Path: &report.Path{Backend: cluster.VXLAN}})
			}
		}
		return s, nil
	})
}

func (a *agent) serve(l *link.Link) {
	for {
		stream, err := l.Accept()
		if err != nil {
			return
		}
		go a.commands.Serve(l.Life(), wire.None{}, stream)
	}
}
