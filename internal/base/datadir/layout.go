// Package datadir knows where a node keeps what, and guards the folder that holds it.
package datadir

import (
	"path/filepath"
	"time"

	"rove/internal/base/fsutil"
)

// Places outside the data directory.
const (
	// Runtime is emptied by a reboot, as containers are.
	Runtime          = "/run/rove"
	ContainerdSocket = Runtime + "/containerd.sock"
	// Running links to the data directory of the node that runs pods here, so commands find it unaided.
	Running = Runtime + "/data"
	// ProxyRan exists once rove's own kube-proxy may have made rules.
	ProxyRan = Runtime + "/kube-proxy-ran"

	// KnownServices and KnownIngresses are what the node last knew of those, for a restart while the API is down.
	KnownServices  = Runtime + "/services.json"
	KnownIngresses = Runtime + "/ingresses.json"

	// PodDNS has what CoreDNS's pods read from their node.
	PodDNS = Runtime + "/dns"

	// CSI drivers and CNI plugins expect these three.
	Kubelet    = "/var/lib/kubelet"
	CNIConfig  = "/etc/cni/net.d"
	CNIPlugins = "/opt/cni/bin"
)

// Dir is the absolute path of a data directory.
type Dir string

func (d Dir) join(elem ...string) string {
	return filepath.Join(append([]string{string(d)}, elem...)...)
}

// Node is a file that says who this node is and whom it knows.
func (d Dir) Node(name ...string) string { return d.join(append([]string{"node"}, name...)...) }

// Server is a file of the control plane.
func (d Dir) Server(name ...string) string { return d.join(append([]string{"server"}, name...)...) }

// Agent is a file of the components that run pods.
func (d Dir) Agent(name ...string) string { return d.join(append([]string{"agent"}, name...)...) }

// Disks are the places that may each be a mount point, and that a node cannot start without.
func (d Dir) Disks() []string {
	return []string{string(d), d.Node(), d.Server(), d.Etcd(), d.EtcdMember(), d.SQLite(), d.Agent()}
}

// Lock is held by the rove that runs here.
func (d Dir) Lock() string { return d.join("lock") }

// Sockets holds the Unix sockets.
func (d Dir) Sockets() string { return d.join("run") }

// FormatFile holds the version of the layout.
func (d Dir) FormatFile() string { return d.join("format") }

// Bin holds the unpacked programs.
func (d Dir) Bin() string { return d.join("bin") }

// Logs holds a log for each component.
func (d Dir) Logs() string { return d.join("logs") }

// Membership holds the node's proof of belonging to its cluster.
func (d Dir) Membership() string { return d.Node("membership.json") }

// Book holds the address book.
func (d Dir) Book() string { return d.Node("book.json") }

// Address holds the last choice of address.
func (d Dir) Address() string { return d.Node("address.json") }

// FloatingIPs lists the floating addresses that rove has put on the host.
func (d Dir) FloatingIPs() string { return d.join("run", "floating-ips.json") }

// MoveHook holds the addresses that the on-move program last took.
func (d Dir) MoveHook() string { return d.Node("on-move.json") }

// LastBuild says which rove last ran here.
func (d Dir) LastBuild() string { return d.Node("build.json") }

// Hold exists while a new server may not create a cluster unasked.
func (d Dir) Hold() string { return d.Node("hold.json") }

// Resetting exists while rove reset is unfinished.
func (d Dir) Resetting() string { return d.Node("resetting.json") }

// Record holds a server's copy of the cluster record.
func (d Dir) Record() string { return d.Server("record.json") }

// PendingRecord holds the record that a new server proposes, until the datastore has chosen one.
func (d Dir) PendingRecord() string { return d.Server("record.pending.json") }

// Roster holds a server's copy of the roster.
func (d Dir) Roster() string { return d.Server("roster.json") }

// Ballot holds a new server's vote for the first server.
func (d Dir) Ballot() string { return d.Server("ballot.json") }

// ServerToken holds the token that admits servers and agents.
func (d Dir) ServerToken() string { return d.Server("token") }

// AgentToken holds the token that admits agents.
func (d Dir) AgentToken() string { return d.Server("agent-token") }

// StatedBackend holds the flannel-backend that this server was last started with.
func (d Dir) StatedBackend() string { return d.Server("backend.json") }

// Members lists, for the API server, the groups of the cluster's nodes.
func (d Dir) Members() string { return d.Server("members") }

// APIHosts is what the API server takes for /etc/hosts.
func (d Dir) APIHosts() string { return d.Server("hosts") }

// Etcd is etcd's own data directory.
func (d Dir) Etcd() string { return d.Server("etcd") }

// EtcdMember is all that etcd keeps in its data directory.
func (d Dir) EtcdMember() string { return d.Server("etcd", "member") }

// SetAside is where a server's keys and data go that were in use until this time.
func (d Dir) SetAside(until time.Time) string {
	return d.Server() + "-until-" + until.UTC().Format("20060102-150405")
}

// UnusedTime returns now, or the first second after it that names no set-aside folder. A clock can repeat itself.
func (d Dir) UnusedTime(now time.Time) time.Time {
	for fsutil.Exists(d.SetAside(now)) {
		now = now.Add(time.Second)
	}
	return now
}

// EtcdSeat exists while this server is a learner in etcd.
func (d Dir) EtcdSeat() string { return d.Server("etcd-seat.json") }

// Yielding exists from when a server finds its data is not the majority's until that has been set aside.
func (d Dir) Yielding() string { return d.Server("yielding.json") }

// ResetMarker exists if the first release began a cluster reset, which changed etcd's data, and did not finish it.
func (d Dir) ResetMarker() string { return d.Server("reset-unfinished") }

// Restoring holds the record and the roster of a restore, until they are in place.
func (d Dir) Restoring() string { return d.Server("restoring.json") }

// Scratch is a data directory within this one, for an etcd that a restore fills. A longer name would leave less room
// for the directory's own path: see Check.
func (d Dir) Scratch() Dir { return Dir(d.join(".rv")) }

// SQLite is the database of an endpoint that names no other.
func (d Dir) SQLite() string { return d.Server("db", "state.db") }

// Snapshots is where snapshots go unless a setting says otherwise. It outlasts the node's identity.
func (d Dir) Snapshots() string { return d.join("snapshots") }

// Volumes is where local volumes go unless a setting says otherwise. It outlasts the node's identity.
func (d Dir) Volumes() string { return d.join("storage") }

// Manifests holds the files that a server applies.
func (d Dir) Manifests() string { return d.Server("manifests") }

// Static holds the chart archives that a server serves.
func (d Dir) Static() string { return d.Server("static") }

// Images holds the image archives to import.
func (d Dir) Images() string { return d.Agent("images") }

// ControlSocket is where commands reach the running node.
func (d Dir) ControlSocket() string { return d.join("run", "rove.sock") }

// EtcdSocket is the only client port of embedded etcd, or of kine.
func (d Dir) EtcdSocket() string { return d.join("run", "etcd.sock") }

// HandoffSocket is where the API server takes over connections.
func (d Dir) HandoffSocket() string { return d.join("run", "api.sock") }

// EgressSocket is where the API server asks for connections to nodes and pods.
func (d Dir) EgressSocket() string { return d.join("run", "exit.sock") }
