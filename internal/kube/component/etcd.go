package component

import (
	"fmt"
	"maps"
	"net/url"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/kube/credentials"
)

// EtcdEndpoint is where etcd serves clients: a socket in a folder that only its owner can enter.
func EtcdEndpoint(dir datadir.Dir) string {
	return (&url.URL{Scheme: "unix", Path: dir.EtcdSocket()}).String()
}

// EtcdBundle is the certificate with which etcd serves and calls its peers. etcd checks it against the
// caller's address, which through a relay is 127.0.0.1.
func (n Node) EtcdBundle(r cluster.Record) credentials.Bundle {
	return credentials.Local(n.tls("etcd-peer.pem"), r.CAs.Etcd, pki.Leaf{
		Name: n.Member.Name, Client: true,
		Hosts: []string{n.Member.EtcdPeer().Addr().String(), wellknown.Loopback.String()},
	})
}

// EtcdFiles returns what etcd reads besides its bundle, by path.
func (n Node) EtcdFiles(r cluster.Record) map[string][]byte {
	return map[string][]byte{n.tls("etcd-ca.crt"): r.CAs.Etcd.Certificate.PEM()}
}

// EtcdStart is how etcd is to begin if it has no data. With data, it goes on from that.
type EtcdStart struct {
	// Token sets this cluster's member IDs apart from those of others, whose peer URLs are the same.
	Token string
	// Others are the peer URLs of the other members. With none, etcd creates a cluster.
	Others []string
	// Alone makes etcd drop every other member from the data that it has.
	Alone bool
}

// EtcdArgs returns etcd's arguments.
func (n Node) EtcdArgs(start EtcdStart) []string {
	f := flags{
		"data-dir":              n.DataDir.Etcd(),
		"listen-client-urls":    EtcdEndpoint(n.DataDir),
		"advertise-client-urls": EtcdEndpoint(n.DataDir),
		"listen-peer-urls":      n.Member.EtcdPeerURL(),
		"initial-cluster-state": "new",
		"peer-cert-file":        n.tls("etcd-peer.pem"),
		"peer-key-file":         n.tls("etcd-peer.pem"),
		"peer-trusted-ca-file":  n.tls("etcd-ca.crt"),
		"peer-client-cert-auth": "true",
		"enable-grpc-gateway":   "false",
		// These keep the API server's watches on quiet resources ahead of compaction. Each wakes some seventy.
		"watch-progress-notify-interval": "30s",
	}
	maps.Copy(f, n.etcdIdentity(start))
	if len(start.Others) > 0 {
		f["initial-cluster-state"] = "existing"
	}
	if n.EtcdMetrics {
		f["listen-metrics-urls"] = "http://0.0.0.0:2381"
	}
	if start.Alone {
		f["force-new-cluster"] = "true"
	}
	return f.with(n.Config.EtcdArgs)
}

// EtcdRestoreArgs returns the arguments that copy a database into a new cluster of one, in the folder to.
func (n Node) EtcdRestoreArgs(token, database, to string, bump int64) []string {
	f := n.etcdIdentity(EtcdStart{Token: token})
	f["database"] = database
	f["data-dir"] = to
	f["bump-revision"] = fmt.Sprint(bump)
	return f.with(nil)
}

func (n Node) etcdIdentity(start EtcdStart) flags {
	members := []string{n.Member.Name + "=" + n.Member.EtcdPeerURL()}
	for i, other := range start.Others {
		// etcd compares only the URLs, and a node's name has no underscore.
		members = append(members, fmt.Sprintf("other_%d=%s", i, other))
	}
	return flags{
		"name":                        n.Member.Name,
		"initial-advertise-peer-urls": n.Member.EtcdPeerURL(),
		"initial-cluster":             strings.Join(members, ","),
		"initial-cluster-token":       start.Token,
	}
}
