package cluster

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Reason is why a node is turned away. Reasons cross the wire, so they never change.
type Reason string

// The reasons.
const (
	Busy           Reason = "busy" // the only one that passes by itself
	WrongToken     Reason = "wrong-token"
	ExpiredToken   Reason = "expired-token"
	AgentToken     Reason = "agent-token"
	OtherCluster   Reason = "other-cluster"
	NameTaken      Reason = "name-taken"
	BadName        Reason = "bad-name"
	NoPodRange     Reason = "no-pod-range"
	Conflict       Reason = "conflict"
	Removed        Reason = "removed"
	Clone          Reason = "clone"
	RolledBack     Reason = "rolled-back"
	Itself         Reason = "itself"
	Protocol       Reason = "protocol"
	Foreign        Reason = "foreign"
	OtherDatastore Reason = "other-datastore"
	NotOnVPN       Reason = "not-on-vpn"
	VersionSkew    Reason = "version-skew"
)

const rejoin = "run rove reset --identity here, then start rove with --server and --token"

var remedies = map[Reason]string{
	WrongToken:     "copy the token from server/token or server/agent-token in a server's data directory, or run rove token create there",
	ExpiredToken:   "run rove token create on a server",
	AgentToken:     "give a server the token in server/token",
	OtherCluster:   "check that --server, --token and --datastore-endpoint are of one cluster; to leave a cluster for another, run rove reset --identity",
	NameTaken:      "choose another --node-name; if the old node is gone for good, run rove node remove NAME on a server",
	BadName:        "choose another --node-name",
	NoPodRange:     "free a range with rove node remove NAME on a server; cluster-cidr cannot grow once the cluster exists",
	Conflict:       "leave the setting out, and the cluster's value applies",
	Removed:        "to join again, " + rejoin + ", or with the cluster's --datastore-endpoint and --token",
	Clone:          "to make this copy a node of its own, " + rejoin + " and another name",
	RolledBack:     "to join afresh, " + rejoin + " (an agent first needs rove node remove NAME on a server)",
	Foreign:        "give rove a database of its own; if a restore into an external etcd was interrupted, empty it and restore again",
	OtherDatastore: "give this server the same --datastore-endpoint as the others; SQLite serves only one",
	NotOnVPN:       "install Tailscale, and give --vpn-auth name=tailscale,joinKey=KEY or --vpn-auth-file",
	VersionSkew:    "upgrade the servers first and then the agents, one minor version of Kubernetes at a time",
	Protocol:       "run the same version of rove on both",
}

// Refusal is one node's answer to another that it will not have.
type Refusal struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
	// Node is the one that the remedy would remove, if that is known.
	Node string `json:"node,omitempty"`
}

// About returns the refusal with a node's name in its remedy.
func (r *Refusal) About(name string) *Refusal {
	return &Refusal{Reason: r.Reason, Detail: r.Detail, Node: name}
}

// Refuse returns a refusal.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// ErrAgentTokenDiffers refuses a server that states another agent token than the cluster's.
var ErrAgentTokenDiffers = Refuse(Conflict, "agent-token is one secret here, but another in the cluster")

// AsRefusal returns the refusal in err. Any other error is one that may pass.
func AsRefusal(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return Refuse(Busy, "%v", err)
}

func (r *Refusal) Error() string {
	// The detail may come from a stranger, and goes to a terminal.
	text := strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, r.Detail)
	if remedy := remedies[r.Reason]; remedy != "" {
		if r.Node != "" && CheckName(r.Node) == nil {
			remedy = strings.ReplaceAll(remedy, "NAME", r.Node)
		}
		return text + "\n  → " + remedy
	}
	return text
}
