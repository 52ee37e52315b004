package datastore

import "rove/internal/mesh/report"

type (
	// Status describes the datastore.
	Status = report.Datastore
	// EtcdMember is a server's place in etcd.
	EtcdMember = report.EtcdMember
)

// The states of a member, in order.
const (
	Queued  = report.Queued
	Learner = report.Learner
	Voter   = report.Voter
	Leaving = report.Leaving
)
