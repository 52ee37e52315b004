package credentials

import (
	"cmp"
	"io/fs"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rove/internal/base/fsutil"
	"rove/internal/cluster/pki"
)

// Kubeconfig describes a kubeconfig file.
type Kubeconfig struct {
	// Name is that of its cluster, user and context, if not "default".
	Name string
	// Server is host:port.
	Server string
	CA     pki.Certificate
	// Bundle is the path of the client's certificate and key.
	Bundle string
	// Portable puts the bundle in the file. Otherwise it is referred to, and clients follow its renewals.
	Portable bool
}

// Text returns the kubeconfig, as the plain YAML that people edit with sed.
func (k Kubeconfig) Text() ([]byte, error) {
	user, err := k.user()
	if err != nil {
		return nil, err
	}
	name := cmp.Or(k.Name, "default")
	return clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: "https://" + k.Server, CertificateAuthorityData: k.CA.PEM()}},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

func (k Kubeconfig) user() (*api.AuthInfo, error) {
	if !k.Portable {
		return &api.AuthInfo{ClientCertificate: k.Bundle, ClientKey: k.Bundle}, nil
	}
	bundle, err := os.ReadFile(k.Bundle)
	if err != nil {
		return nil, err
	}
	certificate, key, err := pki.Split(bundle)
	return &api.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key}, err
}

// Write writes the kubeconfig.
func (k Kubeconfig) Write(path string, mode fs.FileMode) error {
	text, err := k.Text()
	if err != nil {
		return err
	}
	return fsutil.Write(path, text, mode)
}
