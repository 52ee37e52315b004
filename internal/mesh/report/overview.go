package report

import (
	"context"
	"slices"
	"time"

	"rove/internal/base/health"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// Patience is far above what a node takes to answer, unless it is frozen.
const Patience = 20 * time.Second

// Overview is how every node is.
type Overview struct {
	// Ready means that every node answered, and is ready.
	Ready bool     `json:"ready"`
	Nodes []Member `json:"nodes"`
}

// Member is a node with its status, or with why there is none.
type Member struct {
	remote.Node
	Status *Status `json:"status,omitempty"`
	Error  string  `json:"error,omitempty"`
}

// Members asks a server for the cluster's nodes.
func Members(ctx context.Context, server wire.Opener) ([]remote.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return remote.ListNodes.Call(ctx, server, wire.None{})
}

// Survey asks every node by way of a server, and gives each limit to answer.
func Survey(ctx context.Context, server wire.Opener, limit time.Duration) (Overview, error) {
	nodes, err := Members(ctx, server)
	if err != nil {
		return Overview{}, err
	}
	o := Overview{Ready: true}
	for _, a := range remote.AskEach(ctx, server, nodes, limit, GetStatus, wire.None{}) {
		m := Member{Node: a.Node, Status: &a.Response}
		if a.Err != nil {
			m = Member{Node: a.Node, Error: a.Err.Error()}
		}
		o.Ready = o.Ready && m.IsReady()
		o.Nodes = append(o.Nodes, m)
	}
	return o, nil
}

// IsReady reports whether the node said so.
func (m Member) IsReady() bool { return m.Status != nil && m.Status.Ready }

// Own returns the status of the server that was asked, which is zero if it gave none.
func (o Overview) Own() Status {
	for _, m := range o.Nodes {
		if m.Self && m.Status != nil {
			return *m.Status
		}
	}
	return Status{}
}

// Problem is a condition, and the nodes that have it.
type Problem struct {
	health.Condition
	Nodes []string `json:"nodes"`
}

// Problems returns each condition once, however many nodes have it. Those that keep a node from being ready come first.
func (o Overview) Problems() []Problem {
	all := []Problem{}
	for _, m := range o.Nodes {
		if m.Status == nil {
			continue
		}
		for _, c := range m.Status.Conditions {
			i := slices.IndexFunc(all, func(p Problem) bool { return p.Code == c.Code && p.Message == c.Message })
			if i < 0 {
				i = len(all)
				all = append(all, Problem{Condition: c})
			}
			all[i].Nodes = append(all[i].Nodes, m.Name)
		}
	}
	blocking := slices.DeleteFunc(slices.Clone(all), func(p Problem) bool { return !p.Blocks })
	return append(blocking, slices.DeleteFunc(all, func(p Problem) bool { return p.Blocks })...)
}
