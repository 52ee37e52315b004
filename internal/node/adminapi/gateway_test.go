package adminapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/pki"
	"rove/internal/kube/credentials"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

const (
	look   wire.Method[wire.None, string]    = "look"
	change wire.Method[wire.None, string]    = "change"
	linger wire.Method[wire.None, wire.None] = "linger"
)

// newAPI returns a server whose calls answer with its name. RemoveNode is only for its own machine.
func newAPI(name string, role cluster.Role) *Server {
	s := NewServer(role)
	answer := func(context.Context, wire.None) (string, error) { return name, nil }
	Show(s, look, answer)
	Share(s, change, answer)
	ShareStream(s, linger, func(context.Context, wire.None) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }, nil
	})
	Answer(s, RemoveNode, func(context.Context, string) (wire.None, error) { return wire.None{}, nil })
	return s
}

func failed[T any](_ T, err error) error { return err }

// door is a server's gateway. Its copy of the roster follows the datastore only as far as the guard reads that.
type door struct {
	*datastoretest.Server
	t       *testing.T
	stored  observe.Value[bool]
	gateway Gateway
}

func newDoor(t *testing.T) *door {
	d := &door{Server: datastoretest.NewServer(t), t: t}
	d.stored.Set(true)
	cas := d.Docs.Record.Get().CAs
	d.gateway = Gateway{API: newAPI("s1", cluster.Server), Bundle: filepath.Join(t.TempDir(), "api.pem"), ClientCA: cas.Client.Certificate, Public: &wire.Mux[wire.None]{}}
	d.must(credentials.Ensure(t.Context(), credentials.Local(d.gateway.Bundle, cas.Serving, pki.Leaf{Hosts: []string{"api"}})))
	d.boot()
	return d
}

func (d *door) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// boot starts the guard with the roster of this moment on its disk.
func (d *door) boot() {
	record := d.Docs.Record.Get()
	d.gateway.Guard = &Guard{Roster: datastore.NewDocs(d.Store, d.Dir, record, d.Docs.Roster.Get()).Roster, Epoch: record.Epoch, Stored: &d.stored}
	go d.gateway.Guard.Run(d.t.Context())
}

func (d *door) edit(change func(cluster.Roster) cluster.Roster) {
	d.t.Helper()
	d.must(failed(d.Docs.Roster.Update(d.t.Context(), func(r cluster.Roster) (cluster.Roster, error) { return change(r), nil })))
	time.Sleep(2 * trustFor)
}

func (d *door) revokeAll() {
	d.edit(func(r cluster.Roster) cluster.Roster {
		return r.WithoutGrants(func(cluster.Grant) bool { return true })
	})
}

// visitor calls with a certificate, or with none.
type visitor struct {
	*door
	certificates []tls.Certificate
	// group is its grant's.
	group string
}

// issue signs a certificate. One with a role is a grant's.
func (d *door) issue(ca pki.CA, grant cluster.Grant, groups ...string) visitor {
	d.t.Helper()
	key, err := pki.NewKey()
	d.must(err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	d.must(err)
	grant.ID = cluster.GrantID(public)
	grant.Epoch = d.Docs.Record.Get().Epoch
	if grant.Role != "" {
		groups = append(groups, grant.Group())
		d.edit(func(r cluster.Roster) cluster.Roster { r.Grants = append(r.Grants, grant); return r })
	}
	text, err := ca.Issue(pki.Leaf{Name: grant.Name, Groups: groups, Client: true}, &key.PublicKey, time.Now())
	d.must(err)
	certificate, err := tls.X509KeyPair(text, pki.EncodeKey(key))
	d.must(err)
	return visitor{d, []tls.Certificate{certificate}, grant.Group()}
}

func (d *door) user(grant cluster.Grant, groups ...string) visitor {
	return d.issue(d.Docs.Record.Get().CAs.Client, grant, groups...)
}

func (v visitor) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		v.gateway.Serve(v.t.Context(), far, func() {})
	}()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(v.Docs.Record.Get().CAs.Serving.Certificate.PEM())
	conn := tls.Client(near, &tls.Config{RootCAs: roots, ServerName: "api", NextProtos: []string{remote.ALPN}, Certificates: v.certificates})
	return conn, conn.HandshakeContext(ctx)
}

func (v visitor) gets(method wire.Method[wire.None, string], want string) {
	v.t.Helper()
	says(v.t, failed(method.Call(v.t.Context(), v, wire.None{})), want)
}

func TestOnlyAdministratorsPassTheGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		admin := d.user(cluster.Grant{Name: "alice", Role: cluster.AdminRole})
		admin.gets(change, "<nil>")
		says(t, failed(RemoveNode.Call(t.Context(), admin, "a1")), "does not answer")
		d.user(cluster.Grant{Name: cluster.SharedAdmin}, cluster.Masters).gets(change, "<nil>")
		for _, v := range []visitor{
			d.user(cluster.Grant{Name: "viewer", Role: "view"}),
			d.user(cluster.Grant{Name: "tenant", Role: cluster.AdminRole, Namespace: "shop"}),
			d.user(cluster.Grant{Name: "prometheus", Role: cluster.MonitoringRole}),
			d.user(cluster.Grant{Name: "alice"}, admin.group),
			d.user(cluster.Grant{Name: cluster.SharedAdmin}),
			d.user(cluster.Grant{Name: "kube-apiserver"}, cluster.Masters),
			d.user(cluster.Grant{Name: "system:node:a1"}, "system:nodes"),
		} {
			v.gets(look, "is not an administrator")
		}
		visitor{door: d}.gets(look, "does not answer")
		stranger := d.issue(d.Docs.Record.Get().CAs.FrontProxy, cluster.Grant{Name: cluster.SharedAdmin}, cluster.Masters)
		if failed(look.Call(t.Context(), stranger, wire.None{})) == nil {
			t.Error("another CA's certificate got in")
		}
		time.Sleep(time.Minute) // for TLS to give up on its last words
	})
}

func TestRevokingEndsCallsAndOpenStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		go d.gateway.Guard.Roster.Follow(t.Context(), func(error) {})
		alice, shared := d.user(cluster.Grant{Name: "alice", Role: cluster.AdminRole}), d.user(cluster.Grant{Name: cluster.SharedAdmin}, cluster.Masters)
		_, stream, err := linger.Stream(t.Context(), alice, wire.None{})
		d.must(err)
		revoked := time.Now()
		d.revokeAll()
		_, _ = io.Copy(io.Discard, stream)
		if took := time.Since(revoked); took > lastWords {
			t.Errorf("the stream went on for %s", took)
		}
		alice.gets(look, "was revoked")
		shared.gets(look, "<nil>")
		d.edit(func(r cluster.Roster) cluster.Roster { return r.WithoutSharedAdmins(time.Now()) })
		shared.gets(look, "was revoked")
		time.Sleep(time.Minute)
	})
}

func TestAServerWithAnOldRosterIsCareful(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		alice := d.user(cluster.Grant{Name: "alice", Role: cluster.AdminRole})
		alice.gets(change, "<nil>")
		d.Store.Failure.Set(errors.New("no quorum"))
		time.Sleep(2 * trustFor)
		alice.gets(look, "<nil>")
		alice.gets(change, "until then it changes nothing")

		d.boot()
		alice.gets(look, "since it started")
		d.Store.Failure.Set(nil)
		d.revokeAll()
		alice.gets(look, "was revoked")
		time.Sleep(time.Minute)
	})
}

func TestOnlyServersPassCommandsOn(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)}
	off := c.Add("off", cluster.Agent)
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		ctx := t.Context()
		meshes[0].Book.Add(meshtest.Book(t, off, "10.0.0.9").Own())
		server, agent := piped{newAPI("s1", cluster.Server)}, piped{newAPI("a1", cluster.Agent)}
		server.ServeLinks(meshes[0])
		agent.ServeLinks(meshes[1])
		listed, err := remote.ListNodes.Call(ctx, server, wire.None{})
		says(t, err, "<nil>")
		answers := remote.AskEach(ctx, server, listed, time.Minute, change, wire.None{})
		if len(answers) != 3 || answers[0].Response != "a1" || answers[2].Response != "s1" || !listed[2].Self || listed[1].Reached {
			t.Fatalf("got %+v", answers)
		}
		says(t, answers[1].Err, "off has no link to the server s1")
		says(t, failed(look.Call(ctx, remote.On(server, "a2"), wire.None{})), `there is no node "a2"`)
		says(t, failed(RemoveNode.Call(ctx, remote.On(server, "a1"), "s1")), "does not answer")
		for _, name := range []string{"s1", "a1"} {
			says(t, failed(look.Call(ctx, remote.On(server.Views(), name), wire.None{})), "<nil>")
			says(t, failed(change.Call(ctx, remote.On(server.Views(), name), wire.None{})), "changes nothing")
		}

		says(t, failed(look.Call(ctx, remote.On(agent, "s1"), wire.None{})), "this node is an agent")
		toServer, _ := meshes[1].To(nodes[0].ID())
		says(t, failed(forward.Call(ctx, toServer, forwarding{})), "only a server may")
	})
}
