package localpath

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
	"rove/internal/store/archive"
	"rove/internal/store/filetree"
)

// Nodes is how a server reaches the folders of every node, its own too.
type Nodes struct {
	// Roster reads the datastore. An address book, or a copy of the roster, may lack a node that has just joined.
	Roster func(context.Context) (cluster.Roster, error)
	// Reach returns the way to a node, if there is one now.
	Reach func(identity.ID) (wire.Opener, bool)
	// Workers names the nodes that are in reach and run pods, this one first.
	Workers func() []string
	// Suffix ends the names of the cluster's folders, if it is an isolated copy. Others are the original's, even on this machine.
	Suffix string
}

// Over returns the Nodes of a server with a mesh and folders of its own.
func Over(m *mesh.Mesh, own Folders, roster func(context.Context) (cluster.Roster, error)) Nodes {
	local := own.local()
	return Nodes{
		Roster: roster,
		Reach: func(id identity.ID) (wire.Opener, bool) {
			if id == m.Self.Key.ID() {
				return local, true
			}
			return m.To(id)
		},
		Workers: func() []string { return workers(m.Book.Entries(), m.Reaches) },
	}
}

func workers(entries []addrbook.Entry, reaches func(identity.ID) bool) (names []string) {
	for _, e := range entries {
		if e.Node != nil && reaches(e.ID()) {
			names = append(names, e.Name)
		}
	}
	return names
}

var (
	errGone = errors.New("is no longer in the cluster")
	errAway = errors.New("is off or out of reach")
)

// find returns the node with this name.
func (n Nodes) find(ctx context.Context, name string) (node, error) {
	roster, err := n.Roster(ctx)
	if err != nil {
		return node{}, err
	}
	member, known := roster.ByName(name)
	if !known {
		return node{}, fmt.Errorf("the node %s %w", name, errGone)
	}
	way, reached := n.Reach(member.ID())
	if !reached {
		return node{}, fmt.Errorf("the node %s %w", name, errAway)
	}
	return node{name, way}, nil
}

// Read is a volumes.Source.
func (n Nodes) Read(ctx context.Context, v archive.Volume) (io.ReadCloser, error) {
	if !n.owns(v.Path) {
		return nil, errors.New("its folder belongs to the cluster that this one is a copy of")
	}
	node, err := n.find(ctx, v.Node)
	if err != nil {
		return nil, err
	}
	_, conn, err := stream(ctx, node, readMethod, requestFor(v.Path))
	return conn, err
}

func (n Nodes) owns(path string) bool { return strings.HasSuffix(path, n.Suffix) }

// SuffixOf returns the Suffix of a cluster's Nodes.
func SuffixOf(record cluster.Record) string {
	if record.CopyOf == "" {
		return ""
	}
	return ".copy-" + string(record.ID())
}

func requestFor(path string) request {
	return request{Root: filepath.Dir(path), Name: filepath.Base(path)}
}

// node is one that is in reach.
type node struct {
	name string
	way  wire.Opener
}

func stream[Response any](ctx context.Context, to node, method wire.Method[request, Response], r request) (Response, net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, conn, err := method.Stream(ctx, to.way, r)
	// A node says no more than this of a method that it lacks.
	if err != nil && strings.Contains(err.Error(), "does not answer") {
		err = fmt.Errorf("the node %s runs an older rove, or is still starting", to.name)
	}
	if err != nil {
		return response, nil, err
	}
	return response, wire.Impatient(conn, stall), nil
}

func call[Response any](ctx context.Context, to node, method wire.Method[request, Response], r request) (Response, error) {
	response, conn, err := stream(ctx, to, method, r)
	if err == nil {
		conn.Close()
	}
	return response, err
}

// send stages a copy of a folder on the node.
func (n node) send(ctx context.Context, r request, folder string) error {
	_, conn, err := stream(ctx, n, receiveMethod, r)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	writeErr := filetree.Write(conn, folder)
	// If the node gave up first, it knows why.
	failure, err := wire.Receive[string](conn, wire.FromMember)
	if failure != "" {
		return errors.New(failure)
	}
	return errors.Join(writeErr, err)
}

// stall is how long a transfer may stand still. A link's heartbeat says nothing of a disk that hangs.
const stall = 5 * time.Minute
