package snapshots

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/user"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/kube/kubetest"
)

func with(t *testing.T, s3 config.S3, flags ...config.Flag) config.S3 {
	t.Helper()
	c, err := config.Config{S3: s3}.With(flags)
	must(t, err)
	return c.S3
}

func TestProxyAndBucketLookup(t *testing.T) {
	asked := make(chan string, 10)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.Host + r.URL.Path
		fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
	}))
	defer proxy.Close()
	for lookup, want := range map[string]string{"auto": "localhost:1/backups/", "path": "localhost:1/backups/", "dns": "backups.localhost:1/"} {
		b, err := newBucket(with(t, (&fakeS3{}).serve(t),
			config.Flag{Name: "etcd-s3-endpoint", Value: "http://localhost:1"},
			config.Flag{Name: "etcd-s3-proxy", Value: proxy.URL},
			config.Flag{Name: "etcd-s3-bucket-lookup-type", Value: lookup}))
		must(t, err)
		_, err = b.list(t.Context())
		must(t, err)
		if got := <-asked; got != want {
			t.Errorf("%s: the proxy was asked for %s, want %s", lookup, got, want)
		}
	}
}

func secretWith(keys map[string]string) string {
	text := "apiVersion: v1\nkind: Secret\nmetadata: {name: s3, namespace: kube-system}\ndata:\n"
	for key, value := range keys {
		text += fmt.Sprintf("  etcd-s3-%s: %q\n", key, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	return text
}

func TestSettingsFromASecret(t *testing.T) {
	s3 := &fakeS3{objects: map[string][]byte{}}
	endpoint := httptest.NewTLSServer(s3)
	defer endpoint.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: endpoint.Certificate().Raw}))
	api := kubetest.New(t, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cas, namespace: kube-system}\ndata: {one: %q}", ca))
	server := newServer(t, t.TempDir(), clustertest.New(t).Record)
	server.API = api.Client.CoreV1()
	server.Config.S3 = config.S3{Enabled: true, ConfigSecret: "s3", Region: "here", Timeout: time.Minute}
	service := Service{Taker: server}

	for range 3 {
		if saved, err := server.Save(t.Context()); len(saved) != 1 || !strings.Contains(fmt.Sprint(err), "the Secret kube-system/s3") {
			t.Fatalf("with no Secret: saved %v, %v", saved, err)
		}
	}
	if pruned, err := server.Prune(t.Context(), false); len(pruned) != 1 || err == nil {
		t.Errorf("with no Secret: pruned %v, %v", pruned, err)
	}

	for folder, trust := range map[string][2]string{"inline": {"endpoint-ca", ca}, "named": {"endpoint-ca-name", "cas"}} {
		api.Put(secretWith(map[string]string{
			"endpoint": endpoint.URL, "bucket": "backups\n", "folder": folder, "access-key": "a", "secret-key": "s", "proxy": "", trust[0]: trust[1],
		}))
		saved, err := service.Save(t.Context(), Request{})
		if err != nil || len(saved.Locations) != 2 || !strings.HasPrefix(saved.Locations[1], "s3://backups/"+folder+"/") {
			t.Errorf("%s: saved %v, %v", folder, saved.Locations, err)
		}
	}
	_, err := service.Save(t.Context(), Request{Settings: []config.Flag{{Name: "etcd-s3-folder", Value: "given"}}})
	if err != nil || !slices.ContainsFunc(s3.keys(), func(key string) bool { return strings.HasPrefix(key, "given/") }) {
		t.Errorf("a command's folder has to go before the Secret's: %v, %v", s3.keys(), err)
	}

	stopped, err := NewStores(server.Config)
	must(t, err)
	if _, err := stopped.Find("absent")(t.Context()); !strings.Contains(fmt.Sprint(err), ErrSecretUnread.Error()) {
		t.Errorf("a restore: %v", err)
	}
}

func TestCredentialsFileNeedsNoHome(t *testing.T) {
	self, err := user.Current()
	must(t, err)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", "")
	t.Setenv("HOME", "")
	if got := credentialsFile(); got != self.HomeDir+"/.aws/credentials" {
		t.Errorf("got %q", got)
	}
}

func TestAnonymousRequestsAreExplained(t *testing.T) {
	denies := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer denies.Close()
	b, err := newBucket(config.S3{Endpoint: denies.URL, Bucket: "backups", Region: "here", Timeout: time.Minute})
	must(t, err)
	b.ambient.Providers = nil // so that the test asks neither its machine's files nor its cloud
	if _, err := b.list(t.Context()); !strings.Contains(fmt.Sprint(err), "no credentials were found") {
		t.Errorf("got %v", err)
	}
}
