package adminapi

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

func serveTokens(t *testing.T) (piped, *datastoretest.Server) {
	s, server := piped{NewServer(cluster.Server)}, datastoretest.NewServer(t)
	diskFull := func(context.Context, string) ([]string, error) { return nil, errors.New("no space") }
	Tokens{SaveSnapshot: diskFull, Config: config.Config{DataDir: server.Dir, APIPort: 6443}, Docs: server.Docs, Book: meshtest.Book(t, server.Node, "10.0.0.1")}.Register(s.Server)
	return s, server
}

func TestAJoinTokenIsCreatedListedAndDeleted(t *testing.T) {
	s, server := serveTokens(t)
	created, err := CreateToken.Call(t.Context(), s, TokenRequest{TTL: time.Hour, Description: "for the shed"})
	if err != nil || created.Server != "https://10.0.0.1:6443" || created.Expires.IsZero() || created.Expired {
		t.Fatalf("got %+v: %v", created, err)
	}
	parsed, err := token.Parse(created.Token)
	if stored := server.Docs.Roster.Get().JoinTokens; err != nil || len(stored) != 1 || stored[0].ID() != (cluster.JoinToken{Key: token.Derive(parsed.Secret)}).ID() {
		t.Fatalf("the roster does not have the token's key: %v", err)
	}
	listed, err := ListTokens.Call(t.Context(), s, wire.None{})
	if err != nil || len(listed) != 1 || listed[0].ID != created.ID || listed[0].Description != "for the shed" {
		t.Fatalf("got %+v: %v", listed, err)
	}
	_, err = DeleteToken.Call(t.Context(), s, created.ID)
	says(t, err, "<nil>")
	_, err = DeleteToken.Call(t.Context(), s, created.ID)
	says(t, err, "no token with that ID")

	server.Store.Failure.Set(datastore.ErrSilent)
	_, err = CreateToken.Call(t.Context(), s, TokenRequest{})
	says(t, err, "does not answer")
}

func TestTheServerTokenIsRotatedToAnyButTheAgentToken(t *testing.T) {
	s, server := serveTokens(t)
	before := server.Docs.Record.Get()
	_, err := RotateToken.Call(t.Context(), s, before.AgentSecret)
	says(t, err, "that is the agent token")

	const next = "a-secret-that-is-long-enough"
	rotation, err := RotateToken.Call(t.Context(), s, next)
	if err != nil || rotation.Old != token.Fingerprint(before.ServerSecret) || rotation.New != token.Fingerprint(next) {
		t.Fatalf("got %+v: %v", rotation, err)
	}
	stored, _ := server.Docs.Record.Fetch(t.Context())
	if text, _ := os.ReadFile(rotation.File); stored.ServerSecret != next || !strings.Contains(string(text), next) {
		t.Error("the datastore or the token's file has the old token")
	}
	if rotation.NotSaved != "no space" || !slices.Equal(stored.FormerSecrets, []string{before.ServerSecret}) {
		t.Errorf("a failed snapshot is reported as %q, and %d former tokens are known", rotation.NotSaved, len(stored.FormerSecrets))
	}
}
