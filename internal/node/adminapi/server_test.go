package adminapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh/wire"
	"rove/internal/store/snapshots"
)

// piped reaches a server with no socket, and so under a simulated clock too.
type piped struct{ *Server }

func (p piped) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go p.mux.Serve(ctx, wire.None{}, far)
	return near, nil
}

// says checks that an error has this text in it. "<nil>" stands for none.
func says(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestCommandsSayWhyTheyCannotBeAnswered(t *testing.T) {
	for role, want := range map[cluster.Role]string{cluster.Server: "this server has no cluster yet", cluster.Agent: "this node is an agent"} {
		s := piped{NewServer(role)}
		_, err := CreateToken.Call(t.Context(), s, TokenRequest{Description: "mine"})
		says(t, err, want)
		_, err = RemoveNode.Call(t.Context(), s, "a1")
		says(t, err, want)
		_, err = ListSnapshots.Call(t.Context(), s, snapshots.Request{})
		says(t, err, want)
		_, err = Leave.Call(t.Context(), s, wire.None{})
		says(t, err, "has no cluster yet")
	}
}

func TestAListeningServerLearnsToRotate(t *testing.T) {
	s, socket := NewServer(cluster.Agent), filepath.Join(t.TempDir(), "s")
	serve, err := s.Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	kubetest.Go(t, func() { serve(t.Context()) })
	_, err = RotateCertificates.Call(t.Context(), wire.Socket(socket), wire.None{})
	says(t, err, "has no cluster yet")

	failing := func(why string) func(context.Context) error {
		return func(context.Context) error { return errors.New(why) }
	}
	s.ServeRotation(failing("first"), failing("second"))
	_, err = RotateCertificates.Call(t.Context(), wire.Socket(socket), wire.None{})
	says(t, err, "first\nsecond")
}
