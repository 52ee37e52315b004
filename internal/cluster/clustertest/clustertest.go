// Package clustertest makes clusters for tests.
package clustertest

import (
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// Cluster is a record and its roster.
type Cluster struct {
	cluster.Record
	Roster cluster.Roster
	t      testing.TB
}

// New creates a cluster with no members.
func New(t testing.TB) *Cluster {
	t.Helper()
	record, err := cluster.NewRecord(cluster.Settings{}, "", "")
	if err != nil {
		t.Fatal(err)
	}
	return &Cluster{Record: record, t: t}
}

// Node is a member, started once.
type Node struct {
	identity.Self
	cluster.Member
	Membership cluster.Membership
}

// Add admits a node.
func (c *Cluster) Add(name string, role cluster.Role) (n Node) {
	c.t.Helper()
	n.Self = identity.Self{Key: identity.NewKey(), Lineage: identity.Lineage{}.Next()}
	var err error
	if c.Roster, err = c.Roster.Admit(cluster.Applicant{Key: n.Self.Key.PublicKey(), Name: name, Role: role}, c.Settings); err != nil {
		c.t.Fatal(err)
	}
	entry, _ := c.Roster.ByName(name)
	n.Member = entry.Member
	if n.Membership, err = c.Membership(n.Member); err != nil {
		c.t.Fatal(err)
	}
	return n
}
