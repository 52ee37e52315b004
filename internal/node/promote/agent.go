package promote

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"

	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/join"
	"rove/internal/mesh/link"
	"rove/internal/mesh/upload"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

// Agent is an agent's part in its promotion.
type Agent struct {
	Config config.Config
	Self   cluster.Member
	Trust  cluster.Trust
	// Check returns why a server with these settings could not start on this machine.
	Check   func(config.Config) error
	Restart func(why string)

	mu sync.Mutex
	// done is whether the disk is a server's.
	done bool
}

var errNotServer = errors.New("only a server may promote a node")

// Serve answers servers.
func (a *Agent) Serve(calls *wire.Mux[*link.Link]) {
	wire.Handle(calls, checkMethod, func(_ context.Context, from *link.Link, _ wire.None) ([]string, error) {
		if !from.Peer.IsServer() {
			return nil, errNotServer
		}
		return a.check()
	})
	wire.HandleStream(calls, becomeMethod, func(_ context.Context, from *link.Link, none wire.None) (wire.None, func(net.Conn), error) {
		if !from.Peer.IsServer() {
			return none, nil, errNotServer
		}
		return none, func(conn net.Conn) { upload.Receive(conn, a.take) }, nil
	})
}

func (a *Agent) take(welcome io.Reader) (wire.None, error) {
	var w join.Welcome
	if err := json.NewDecoder(io.LimitReader(welcome, wire.FromMember)).Decode(&w); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, a.become(w)
}

func (a *Agent) check() (tuning []string, _ error) {
	if dir := a.Config.DataDir; etcd.HasData(dir) {
		return nil, fault.Errorf("%s holds another cluster's data", dir.Etcd()).Remedy("move that folder away")
	}
	server, err := a.Config.AsServer()
	if err != nil {
		return nil, err
	}
	if server.DatastoreEndpoint.IsSet() || server.ClusterReset || server.RestorePath != "" || server.DisableAgent || server.DataDir != a.Config.DataDir {
		return nil, errors.New("its settings have datastore-endpoint, cluster-reset, disable-agent or another data-dir")
	}
	if err := a.Trust.Settings.Allows(server.Cluster); err != nil {
		return nil, err
	}
	return server.Tuning(), a.Check(server)
}

// become makes the disk a server's, and restarts. Writing the record is the one step that does so.
func (a *Agent) become(w join.Welcome) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.done {
		return nil
	}
	if w.Record == nil || w.Roster == nil || w.Record.Validate() != nil || w.Record.CAs.Serving.Certificate.Digest() != a.Trust.CA.Digest() {
		return errors.New("that is not this cluster's record")
	}
	if entry, _ := w.Roster.ByID(a.Self.ID()); !entry.IsServer() {
		return errors.New("that roster does not have this node as a server")
	}
	if _, err := a.check(); err != nil {
		return err
	}
	dir := a.Config.DataDir
	if err := fsutil.Write(config.PromotionMark(dir), []byte("This node was promoted, so rove agent runs a server.\n"), fsutil.Private); err != nil {
		return err
	}
	failpoint.Reach("promote/marked")
	if err := datastore.Commit(dir, *w.Record, *w.Roster, a.Self.ID()); err != nil && !config.Promoted(dir) {
		return err
	}
	a.done = true
	a.Restart("This node has been promoted, and restarts as a server")
	return nil
}
