package snapshots

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nothing(func(archive.Entry) error) error { return nil }

// fixedKV is a datastore that answers range reads.
type fixedKV struct {
	clientv3.KV
	values map[string][]byte
}

func (f fixedKV) Get(_ context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	end := string(clientv3.OpGet(key, options...).RangeBytes())
	response := &clientv3.GetResponse{Header: &etcdserverpb.ResponseHeader{Revision: 7}}
	for _, k := range slices.Sorted(maps.Keys(f.values)) {
		if k == key || k > key && k < end {
			response.Count++
			response.Kvs = append(response.Kvs, &mvccpb.KeyValue{Key: []byte(k), Value: f.values[k]})
		}
	}
	return response, nil
}

// newServer starts the server s1 of a cluster in dir, which keeps two snapshots.
func newServer(t *testing.T, dir string, record cluster.Record) Taker {
	t.Helper()
	kv := fixedKV{values: map[string][]byte{}}
	must(t, datastore.Followed(nothing, archive.Manifest{Record: record})(func(e archive.Entry) error {
		kv.values[e.Key] = e.Value
		return nil
	}))
	c := config.Config{DataDir: datadir.Dir(dir), Snapshots: config.Snapshots{Name: "daily", Retention: 2}}
	must(t, fsutil.Save(c.DataDir.Record(), record))
	must(t, datastore.WriteTokens(c.DataDir, record))
	return Taker{
		Config: c, Node: "s1", Record: record, Store: datastore.Client{Client: &clientv3.Client{KV: kv}},
		NodeInfos: func() []addrbook.Signed { return nil },
	}
}

func snapshotOf(t *testing.T, record cluster.Record, created time.Time) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, archive.Write(&file, archive.Header{Created: created}, archive.Manifest{Record: record}, nothing))
	return file.Bytes()
}

// fakeS3 is a bucket on loopback.
type fakeS3 struct {
	mu      sync.Mutex
	objects map[string][]byte
	// blind denies HEAD, and old knows no conditions.
	blind, old bool
}

func (s *fakeS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := strings.TrimPrefix(r.URL.Path, "/backups/")
	body, exists := s.objects[key]
	conditional := r.Header.Get("If-None-Match") == "*"
	switch {
	case key == "":
		fmt.Fprint(w, "<ListBucketResult>")
		for key := range s.objects {
			if name, under := strings.CutPrefix(key, r.FormValue("prefix")); under && !strings.Contains(name, "/") {
				fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", key)
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case r.Method == http.MethodHead && s.blind:
		w.WriteHeader(http.StatusForbidden)
	case conditional && s.old:
		w.WriteHeader(http.StatusNotImplemented)
	case conditional && exists:
		w.WriteHeader(http.StatusPreconditionFailed)
	case r.Method == http.MethodPut:
		s.objects[key], _ = io.ReadAll(httputil.NewChunkedReader(r.Body))
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case !exists:
		w.WriteHeader(http.StatusNotFound)
	default:
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(body))
	}
}

func (s *fakeS3) keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// serve returns the settings for its folder lab.
func (s *fakeS3) serve(t *testing.T) config.S3 {
	t.Helper()
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	key := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(key, []byte("key"), 0o600))
	return config.S3{
		Enabled: true, Endpoint: server.URL, Bucket: "backups", Region: "here", Folder: "/lab/", Timeout: time.Minute,
		AccessKey: config.SecretIn(key), SecretKey: config.SecretIn(key),
	}
}

func TestPruneTakesOnlyItsOwn(t *testing.T) {
	own, other := clustertest.New(t).Record, clustertest.New(t).Record
	daysAgo := func(record cluster.Record, days int) []byte {
		return snapshotOf(t, record, time.Now().AddDate(0, 0, -days))
	}
	files := map[string][]byte{
		"daily-s1-1": daysAgo(other, 9), "daily-s1-2": []byte("damaged"),
		"daily-s1-999": daysAgo(own, 3), "daily-s1-1000": daysAgo(own, 2), "daily-s1-1001": daysAgo(own, 1),
		"daily-s1-9000": daysAgo(own, -100), "daily-s1-9001": daysAgo(own, -101), "daily-s1-9002": daysAgo(own, -102),
		"daily-s1-1-1": daysAgo(own, 3), "daily-s1-1-2": daysAgo(own, 2), "daily-s1-1-3": daysAgo(own, 1),
		"mine-s1-1": daysAgo(own, 3), "mine-s1-2": daysAgo(own, 2), "mine-s1-3": daysAgo(own, 1),
	}
	server, s3 := newServer(t, t.TempDir(), own), &fakeS3{objects: map[string][]byte{}}
	local := server.Config.DataDir.Snapshots()
	for name, file := range files {
		must(t, fsutil.Write(filepath.Join(local, name+".snapshot"), file, fsutil.Private))
		s3.objects["lab/"+name+".snapshot"] = file
	}
	server.Config.S3 = s3.serve(t)
	service := Service{Taker: server}
	for _, step := range []struct {
		settings []config.Flag
		want     []string
	}{
		{[]config.Flag{{Name: "etcd-snapshot-retention", Value: "0"}}, nil},
		{[]config.Flag{{Name: nameSetting, Value: "daily"}}, []string{local + "/daily-s1-999.snapshot", "s3://backups/lab/daily-s1-999.snapshot"}},
		{nil, []string{local + "/mine-s1-1.snapshot"}},
	} {
		if got, err := service.Prune(t.Context(), Request{Settings: step.settings}); err != nil || !slices.Equal(got, step.want) {
			t.Errorf("with %v: pruned %v, %v; want %v", step.settings, got, err, step.want)
		}
	}
	if age := time.Since(Newest(t.Context(), server.Config)).Round(24 * time.Hour); age != 24*time.Hour {
		t.Errorf("the newest is %s old", age)
	}
}

func TestUploadReplacesNothing(t *testing.T) {
	theirs := snapshotOf(t, clustertest.New(t).Record, time.Now())
	server := newServer(t, t.TempDir(), clustertest.New(t).Record)
	file := folder(server.Config.DataDir.Snapshots()).path("daily-s1-5.snapshot")
	for _, s3 := range []*fakeS3{{}, {blind: true}, {old: true}} {
		must(t, server.Write(t.Context(), file))
		s3.objects = map[string][]byte{"lab/daily-s1-5.snapshot": theirs}
		server.Config.S3 = s3.serve(t)
		stores, err := NewStores(server.Config)
		must(t, err)
		if at, err := stores.bucket.add(t.Context(), "daily-s1-5.snapshot", file); err != nil || at != "s3://backups/lab/daily-s1-6.snapshot" {
			t.Errorf("it went to %s, %v", at, err)
		}
		if deleted, err := (Service{Taker: server}).Delete(t.Context(), Request{File: "daily-s1-5.snapshot"}); err != nil || !slices.Equal(deleted, []string{file}) {
			t.Errorf("deleted %v, %v", deleted, err)
		}
		if !bytes.Equal(s3.objects["lab/daily-s1-5.snapshot"], theirs) {
			t.Error("the other cluster's snapshot is gone")
		}
	}
}

func TestIsolatedCopyKeepsOutOfTheLiveFolder(t *testing.T) {
	isolated, err := clustertest.New(t).Isolated()
	must(t, err)
	server, s3 := newServer(t, t.TempDir(), isolated), &fakeS3{objects: map[string][]byte{}}
	server.Config.S3 = s3.serve(t)
	for range 3 {
		_, err := Service{Taker: server}.SaveNamed(t.Context(), "mine")
		must(t, err)
	}
	astray := func(key string) bool { return !strings.HasPrefix(key, "lab-copy-"+string(isolated.ID())+"/mine-s1-") }
	if keys := s3.keys(); len(keys) != 2 || slices.ContainsFunc(keys, astray) {
		t.Errorf("got %v", keys)
	}
}

func TestListSaysWhichOpenHere(t *testing.T) {
	dir, first := t.TempDir(), clustertest.New(t).Record
	at := time.Now().Add(-time.Hour)
	plant := func(name string, record cluster.Record) {
		at = at.Add(time.Minute)
		must(t, fsutil.Write(filepath.Join(dir, "snapshots", name+"-s1-1.snapshot"), snapshotOf(t, record, at), fsutil.Private))
	}
	// An uninstall by a release that kept no tokens leaves only this file.
	must(t, fsutil.Write(datadir.Dir(dir).ServerToken(), []byte(first.Token(first.ServerSecret).Format("server")+"\n"), fsutil.Private))
	plant("uninstalled", first)
	plant("foreign", clustertest.New(t).Record)
	// This server never had the token of its cluster's first days.
	second := clustertest.New(t).Record
	plant("rotated", second)
	service := Service{Taker: newServer(t, dir, second.Rotated("the next secret"))}
	saved, err := service.Save(t.Context(), Request{})
	must(t, err)

	found, err := service.List(t.Context(), Request{})
	must(t, err)
	var got []string
	for _, s := range found {
		got = append(got, fmt.Sprint(seriesOf(s.Name), " ", s.Opens, s.CurrentToken))
	}
	want := []string{"uninstalled-s1 true false", "foreign-s1 false false", "rotated-s1 true false", "on-demand-s1 true true"}
	if !slices.Equal(got, want) || found[3].Location != saved.Locations[0] {
		t.Errorf("got %q, and saved %v", got, saved)
	}
	if info, err := os.Stat(datadir.Dir(dir).KeptTokens()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the tokens are kept in %v, %v", info, err)
	}
}

func TestRetriesOfAnUpgradeLeaveTheWayBack(t *testing.T) {
	defer func(own string) { version.Kubernetes = own }(version.Kubernetes)
	server := newServer(t, t.TempDir(), clustertest.New(t).Record)
	for i, minor := range []string{"v1.37.0", "v1.37.1", "v1.38.0", "v1.38.0", "v1.38.0"} {
		version.Kubernetes = minor
		server.AsOf = time.Unix(int64(1000+i), 0)
		_, err := Service{Taker: server}.SaveNamed(t.Context(), BeforeUpgradeName)
		must(t, err)
	}
	stores, err := NewStores(server.Config)
	must(t, err)
	found, err := stores.List(t.Context())
	must(t, err)
	var kept []int64
	for _, snapshot := range found {
		kept = append(kept, snapshot.Created.Unix())
	}
	slices.Sort(kept)
	if !slices.Equal(kept, []int64{1001, 1003, 1004}) {
		t.Errorf("those of these times are kept: %v", kept)
	}
}

func TestBeforeUpgradeSavesOnce(t *testing.T) {
	server := newServer(t, t.TempDir(), clustertest.New(t).Record)
	saved, err := server.BeforeUpgrade(t.Context())
	must(t, err)
	stores, err := NewStores(server.Config)
	must(t, err)
	file, err := stores.Find(filepath.Base(saved))(t.Context())
	must(t, err)
	defer file.Close()
	_, err = archive.Open(file, server.Record.ServerSecret)
	must(t, err)
	if again, err := server.BeforeUpgrade(t.Context()); again != "" || err != nil {
		t.Errorf("the second start saved %q, %v", again, err)
	}
}
