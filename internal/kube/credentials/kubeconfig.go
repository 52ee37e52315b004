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
	// Namespace is its context's, if any.
	Namespace string
}

// Text returns the kubeconfig, as the plain YAML that people edit with sed.
func (k Kubeconfig) Text() ([]byte, error) {
	if !k.Portable {
		return k.text(&api.AuthInfo{ClientCertificate: k.Bundle, ClientKey: k.Bundle})
	}
	bundle, err := os.ReadFile(k.Bundle)
	if err != nil {
		return nil, err
	}
	return k.With(bundle)
}

// With is Text with this certificate and key in it.
func (k Kubeconfig) With(bundle []byte) ([]byte, error) {
	certificate, key, err := pki.Split(bundle)
	if err != nil {
		return nil, err
	}
	return k.text(&api.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key})
}

func (k Kubeconfig) text(user *api.AuthInfo) ([]byte, error) {
	name := cmp.Or(k.Name, "default")
	return clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: "https://" + k.Server, CertificateAuthorityData: k.CA.PEM()}},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: k.Namespace}},
		CurrentContext: name,
	})
}

// Write writes the kubeconfig.
func (k Kubeconfig) Write(path string, mode fs.FileMode) error {
	text, err := k.Text()
	if err != nil {
		return err
	}
	return fsutil.Write(path, text, mode)
}
