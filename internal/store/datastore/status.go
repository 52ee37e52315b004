package datastore

// Status describes the datastore.
type Status struct {
	Kind string `json:"kind"`
	// Location is set for an external one, of which Quorum says only whether it answers.
	Location string `json:"location,omitempty"`
	Quorum   bool   `json:"quorum"`
	Leader   string `json:"leader,omitempty"`
	// Tolerates is how many more servers can fail.
	Tolerates int          `json:"tolerates"`
	Members   []EtcdMember `json:"members"`
}

// EtcdMember is a server's place in etcd.
type EtcdMember struct {
	Name      string      `json:"name"`
	ID        string      `json:"id,omitempty"`
	State     MemberState `json:"state"`
	Reachable bool        `json:"reachable"`
}

// MemberState is how far a server has come in etcd.
type MemberState string

// The states of a member, in order.
const (
	Queued  MemberState = "queued"
	Learner MemberState = "learner"
	Voter   MemberState = "voter"
	Leaving MemberState = "leaving"
)
