package adminapi

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"time"

	"rove/internal/base/fault"
	"rove/internal/cluster"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/store/snapshots"
)

// Server answers commands on the control socket. It learns to answer more of them as the node starts.
type Server struct {
	mux wire.Mux[wire.None]
	// shared has those that may also come from another machine.
	shared wire.Mux[wire.None]
	// views answers those of them that change nothing, and refuses the rest.
	views wire.Mux[wire.None]
}

var (
	forMembers = []string{string(RotateCertificates), string(Leave)}
	forServers = []string{
		string(GetKubeconfig), string(RemoveNode), string(CreateToken), string(ListTokens), string(DeleteToken), string(RotateToken),
		string(SaveSnapshot), string(PruneSnapshots), string(DeleteSnapshot), string(ListSnapshots), string(remote.ListNodes), string(remote.Reach),
		string(report.GrantAccess), string(report.ListAccess), string(report.RevokeAccess), string(report.ResumeAccess),
	}
)

// NewServer returns a server that says of each command why it cannot be answered yet.
func NewServer(role cluster.Role) *Server {
	s := &Server{}
	s.mux.Timeout = 24 * time.Hour // for a snapshot with volumes
	s.shared.Timeout = s.mux.Timeout
	s.views.Timeout = s.mux.Timeout
	s.refuse(slices.Concat(forMembers, forServers), fault.Errorf("this %s has no cluster yet", role).Remedy("rove status shows what it is waiting for"))
	if role != cluster.Server {
		s.refuse(forServers, fault.Errorf("this node is an agent").Remedy("run the command on a server"))
	}
	return s
}

func (s *Server) refuse(methods []string, why error) {
	for _, name := range methods {
		Answer(s, wire.Method[json.RawMessage, wire.None](name), func(context.Context, json.RawMessage) (wire.None, error) { return wire.None{}, why })
	}
}

// Answer makes a function serve a command from now on.
func Answer[Request, Response any](s *Server, method wire.Method[Request, Response], answer func(context.Context, Request) (Response, error)) {
	wire.Handle(&s.mux, method, func(ctx context.Context, _ wire.None, request Request) (Response, error) { return answer(ctx, request) })
}

// Listen takes the socket, and returns what serves it until its context ends.
func (s *Server) Listen(socket string) (serve func(context.Context), err error) {
	listener, err := wire.ListenUnix("unix", socket)
	return func(ctx context.Context) {
		wire.Serve(ctx, listener, func(conn net.Conn) { s.mux.Serve(ctx, wire.None{}, conn) })
	}, err
}

// ServeSnapshots answers the commands about snapshots.
func (s *Server) ServeSnapshots(service snapshots.Service) {
	Answer(s, SaveSnapshot, service.Save)
	Answer(s, ListSnapshots, service.List)
	Show(s, report.GetSnapshots, func(ctx context.Context, _ wire.None) ([]report.Snapshot, error) {
		return service.List(ctx, snapshots.Request{})
	})
	Answer(s, PruneSnapshots, service.Prune)
	Answer(s, DeleteSnapshot, service.Delete)
}

// ServeRotation answers the command that replaces certificates, by calling each function.
func (s *Server) ServeRotation(rotations ...func(context.Context) error) {
	Answer(s, RotateCertificates, func(ctx context.Context, _ wire.None) (_ wire.None, err error) {
		for _, rotate := range rotations {
			err = errors.Join(err, rotate(ctx))
		}
		return wire.None{}, err
	})
}
