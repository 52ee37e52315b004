package credentials

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"rove/internal/cluster/pki"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCA(t *testing.T) pki.CA {
	t.Helper()
	ca, err := pki.NewCA("test")
	must(t, err)
	return ca
}

func TestKubeconfigReadsBack(t *testing.T) {
	ca := newCA(t)
	bundle := Local(filepath.Join(t.TempDir(), "a #b: c.pem"), ca, pki.Leaf{Name: "admin", Client: true})
	must(t, Ensure(t.Context(), bundle))
	for _, row := range []struct{ name, wantName, server string }{
		{"", "default", "127.0.0.1:6443"}, {"no", "no", "[fd00::1]:6443"}, {"a: b\nc", "a: b\nc", "api.example:443"},
	} {
		for _, portable := range []bool{false, true} {
			path := filepath.Join(t.TempDir(), "kubeconfig")
			must(t, Kubeconfig{Name: row.name, Server: row.server, CA: ca.Certificate, Bundle: bundle.Path, Portable: portable}.Write(path, 0o600))
			text, err := os.ReadFile(path)
			must(t, err)
			// People edit this line with sed.
			if !regexp.MustCompile(`(?m)^    server: https://` + regexp.QuoteMeta(row.server) + `$`).Match(text) {
				t.Errorf("%s is not on a plain line", row.server)
			}
			loaded, err := clientcmd.Load(text)
			must(t, err)
			config, err := clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
			must(t, err)
			if loaded.CurrentContext != row.wantName || string(config.CAData) != string(ca.Certificate.PEM()) {
				t.Errorf("%q: the context is %q, or the CA is another", row.name, loaded.CurrentContext)
			}
			if portable {
				_, err = tls.X509KeyPair(config.CertData, config.KeyData)
			} else {
				_, err = tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
			}
			must(t, err)
		}
	}
}

func TestKubeconfigWithADamagedBundleIsNotWritten(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/damaged.pem", []byte("half"), 0o600))
	for _, bundle := range []string{"/damaged.pem", "/missing.pem"} {
		err := Kubeconfig{CA: newCA(t).Certificate, Bundle: dir + bundle, Portable: true}.Write(dir+"/kubeconfig", 0o600)
		if _, absent := os.Stat(dir + "/kubeconfig"); err == nil || absent == nil {
			t.Errorf("%s: %v", bundle, err)
		}
	}
}
