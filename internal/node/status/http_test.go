package status

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/mesh/meshtest"
)

func newEndpoint(t *testing.T, role cluster.Role) Endpoint {
	c := clustertest.New(t)
	m := meshtest.Unlinked(t, c.Add("own", role), "10.0.0.1")
	m.Book.Add(meshtest.Book(t, c.Add("s2", cluster.Server), "10.0.0.2").Own())
	m.Book.Add(meshtest.Book(t, c.Add("a2", cluster.Agent), "10.0.0.3").Own())
	e := Endpoint{Config: config.Config{Role: role, DataDir: datadir.Dir(t.TempDir())}, Mesh: m, Moves: &Moves{}, Conditions: &health.Conditions{}}
	e.Config.Snapshots.Dir = t.TempDir()
	return e
}

func get(t *testing.T, e Endpoint, from, path string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
	request.RemoteAddr = from + ":40000"
	e.handler(t.Context()).ServeHTTP(response, request)
	return response
}

func TestOnlyMetricsAnswerAnotherMachine(t *testing.T) {
	plain := newEndpoint(t, cluster.Agent)
	full := plain
	full.Config.Pprof = true
	full.Registries = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, row := range []struct {
		endpoint   Endpoint
		from, path string
		want       int
	}{
		{full, "10.0.0.2", "/metrics", http.StatusOK},
		{full, "10.0.0.2", "/debug/pprof/", http.StatusNotFound},
		{full, "10.0.0.2", "/mirror/a", http.StatusNotFound},
		{full, "127.0.0.1", "/debug/pprof/", http.StatusOK},
		{full, "[::1]", "/mirror/a", http.StatusOK},
		{plain, "127.0.0.1", "/debug/pprof/", http.StatusNotFound},
		{plain, "127.0.0.1", "/mirror/a", http.StatusNotFound},
	} {
		if got := get(t, row.endpoint, row.from, row.path).Code; got != row.want {
			t.Errorf("%s from %s: got %d, want %d", row.path, row.from, got, row.want)
		}
	}
}

func TestMetricsNameOnlyTheLinksThatANodeShouldHave(t *testing.T) {
	for _, role := range []cluster.Role{cluster.Server, cluster.Agent} {
		e := newEndpoint(t, role)
		e.Moves.count.Store(2)
		e.Conditions.Raise(health.Manifest, "a.yaml", "it is faulty")
		text := get(t, e, "127.0.0.1", "/metrics").Body.String()
		for line, want := range map[string]bool{
			"rove_moves_total 2":        true,
			`subject="a.yaml"} 1`:       true,
			`rove_link_up{peer="s2"} 0`: true,
			`rove_link_up{peer="a2"} 0`: role == cluster.Server,
			"rove_snapshot_age_seconds": false,
		} {
			if strings.Contains(text, line) != want {
				t.Errorf("on a %s, want %s: %t", role, line, want)
			}
		}
	}
}
