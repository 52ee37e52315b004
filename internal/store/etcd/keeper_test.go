package etcd

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
	"rove/internal/store/datastore"
)

// fakeProcess is an etcd that is not running.
type fakeProcess struct{ lastWords string }

func (*fakeProcess) Running() bool       { return false }
func (*fakeProcess) Steady() bool        { return false }
func (*fakeProcess) Restart()            {}
func (p *fakeProcess) LastWords() string { return p.lastWords }

// fakeMembers is the part of etcd's client that lists and removes members.
type fakeMembers struct {
	clientv3.Cluster
	list []*pb.Member
}

func (f *fakeMembers) MemberList(context.Context, ...clientv3.OpOption) (*clientv3.MemberListResponse, error) {
	return &clientv3.MemberListResponse{Members: f.list}, nil
}

func (f *fakeMembers) MemberRemove(_ context.Context, id uint64) (*clientv3.MemberRemoveResponse, error) {
	f.list = slices.DeleteFunc(f.list, func(m *pb.Member) bool { return m.ID == id })
	return &clientv3.MemberRemoveResponse{}, nil
}

// server is a keeper on a real mesh, with a disk but no etcd.
type server struct {
	*Keeper
	t *testing.T
	// said holds what it has told its operator, and restarts why it has restarted.
	said, restarts []string
}

func newServer(t *testing.T, c *clustertest.Cluster, m *mesh.Mesh) *server {
	s := &server{t: t}
	dir := datadir.Dir(t.TempDir())
	s.Keeper = &Keeper{
		Node: component.Node{Config: config.Config{DataDir: dir}, Member: m.Book.Own().Member},
		Docs: datastore.NewDocs(nil, dir, c.Record, c.Roster), Mesh: m, Process: &fakeProcess{},
		Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler),
		Warn:    func(format string, args ...any) { s.said = append(s.said, fmt.Sprintf(format, args...)) },
		Restart: func(why string) { s.restarts = append(s.restarts, why) },
		journal: &journal{dir: dir, self: m.Self.Key.ID(), run: "first"},
	}
	return s
}

func (s *server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) giveData() {
	s.t.Helper()
	s.must(fsutil.Write(filepath.Join(s.Node.DataDir.EtcdMember(), "wal", "0.wal"), []byte("entries"), fsutil.Private))
}

// withServers runs a test on so many linked servers.
func withServers(t *testing.T, count int, test func(*testing.T, []*server)) {
	t.Helper()
	c := clustertest.New(t)
	var nodes []clustertest.Node
	for i := range count {
		nodes = append(nodes, c.Add(fmt.Sprint("s", i+1), cluster.Server))
	}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		var servers []*server
		for _, m := range meshes {
			servers = append(servers, newServer(t, c, m))
		}
		test(t, servers)
	})
}

func TestStart(t *testing.T) {
	const own = 7
	type listed struct {
		id      uint64
		learner bool
	}
	for name, test := range map[string]struct {
		servers int
		data    bool
		seat    uint64
		// member is nil if no server with quorum answers, and zero if that does not list this one.
		member *listed
		// waits is a part of why etcd cannot start yet.
		waits              string
		wantData, wantVote bool
		wantSeat           uint64
	}{
		"a voter asks nobody":                  {servers: 2, data: true, wantData: true},
		"a voter that is not listed keeps all": {servers: 2, data: true, member: &listed{}, wantData: true},
		"a learner goes on":                    {servers: 2, data: true, seat: own, member: &listed{own, true}, wantData: true, wantSeat: own},
		"also if nobody answers":               {servers: 2, data: true, seat: own, wantData: true, wantSeat: own},
		"or it was promoted unawares":          {servers: 2, data: true, seat: own, member: &listed{own, false}, wantData: true, wantSeat: own, wantVote: true},
		"a dropped learner loses its data":     {servers: 2, data: true, seat: own, member: &listed{}, waits: "joins again", wantSeat: own},
		"also if it was added again":           {servers: 2, data: true, seat: own, member: &listed{8, true}, waits: "joins again", wantSeat: own},
		"a new learner notes its ID":           {servers: 2, member: &listed{own, true}, wantSeat: own},
		"a voter with no data resigns":         {servers: 2, member: &listed{own, false}, waits: "its vote is given up"},
		"a joiner waits for its turn":          {servers: 2, member: &listed{}, waits: "turn to join"},
		"or for quorum":                        {servers: 2, waits: "a server with quorum"},
		"a lone server creates nothing":        {servers: 1, waits: "will not create another"},
	} {
		t.Run(name, func(t *testing.T) {
			withServers(t, test.servers, func(t *testing.T, servers []*server) {
				s, members := servers[0], &fakeMembers{}
				dir := s.Node.DataDir
				if test.data {
					s.giveData()
				}
				if test.seat != 0 {
					s.must(fsutil.Save(dir.EtcdSeat(), seat{test.seat}))
				}
				if test.member != nil {
					peer := servers[1]
					peer.Client = &clientv3.Client{Cluster: members}
					peer.serveMembership()
					members.list = []*pb.Member{{ID: 1, PeerURLs: []string{peer.Node.Member.EtcdPeerURL()}}}
					if test.member.id != 0 {
						members.list = append(members.list, &pb.Member{ID: test.member.id, IsLearner: test.member.learner, PeerURLs: []string{s.Node.Member.EtcdPeerURL()}})
					}
				}
				_, err := s.start(t.Context())
				if (err == nil) != (test.waits == "") || err != nil && !strings.Contains(err.Error(), test.waits) {
					t.Errorf("got %v, want %q", err, test.waits)
				}
				votes := slices.ContainsFunc(members.list, func(m *pb.Member) bool { return m.ID == own && !m.IsLearner })
				if HasData(dir) != test.wantData || learnerOf(dir) != test.wantSeat || votes != test.wantVote {
					t.Errorf("it has data: %v; the seat is %d; it votes: %v", HasData(dir), learnerOf(dir), votes)
				}
			})
		})
	}
}

func TestAServerResignsOnlyItsOwnVote(t *testing.T) {
	withServers(t, 2, func(t *testing.T, servers []*server) {
		members := &fakeMembers{list: []*pb.Member{{ID: 1, PeerURLs: []string{servers[1].Node.Member.EtcdPeerURL()}}}}
		servers[1].Client = &clientv3.Client{Cluster: members}
		servers[1].serveMembership()
		if _, err := mesh.AskServer(t.Context(), servers[0].Mesh, resignMethod, 1); err == nil || len(members.list) != 1 {
			t.Errorf("got %v, and the members %v", err, members.list)
		}
	})
}
