package snapshots

import (
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"sync/atomic"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// ambientKeys are AWS's own variables, its file, or the machine's role.
type ambientKeys struct {
	credentials.Chain
	// none is whether the last search found nothing, so that requests are anonymous.
	none atomic.Bool
}

// newAmbientKeys asks for the machine's role through direct, which is not etcd-s3-proxy.
func newAmbientKeys(direct http.RoundTripper) *ambientKeys {
	return &ambientKeys{Chain: credentials.Chain{Providers: []credentials.Provider{
		&credentials.EnvAWS{},
		&credentials.FileAWSCredentials{Filename: credentialsFile()},
		&credentials.IAM{Client: &http.Client{Transport: direct}},
	}}}
}

// RetrieveWithCredContext implements credentials.Provider.
func (k *ambientKeys) RetrieveWithCredContext(c *credentials.CredContext) (credentials.Value, error) {
	keys, err := k.Chain.RetrieveWithCredContext(c)
	k.none.Store(keys.AccessKeyID == "")
	return keys, err
}

// credentialsFile is empty where the library finds the file itself. It needs HOME for that, which systemd does not set.
func credentialsFile() string {
	self, err := user.Current()
	if err != nil || os.Getenv("HOME") != "" || os.Getenv("AWS_SHARED_CREDENTIALS_FILE") != "" {
		return ""
	}
	return filepath.Join(self.HomeDir, ".aws", "credentials")
}
