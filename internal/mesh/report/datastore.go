package report

import "fmt"

// Datastore describes the datastore.
type Datastore struct {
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

// String says how it is, and what it can bear.
func (d Datastore) String() string {
	switch {
	case d.Location != "" && d.Quorum:
		return d.Location
	case d.Location != "":
		return d.Location + ", which does not answer"
	case !d.Quorum:
		return d.Kind + ", with no quorum"
	case len(d.Members) == 1:
		return fmt.Sprintf("%s, led by %s; not highly available: 1 server", d.Kind, d.Leader)
	case d.Tolerates == 0:
		return fmt.Sprintf("%s, led by %s; not highly available: one more failure would lose quorum", d.Kind, d.Leader)
	case d.Tolerates == 1:
		return fmt.Sprintf("%s, led by %s; tolerates 1 failure", d.Kind, d.Leader)
	}
	return fmt.Sprintf("%s, led by %s; tolerates %d failures", d.Kind, d.Leader, d.Tolerates)
}
