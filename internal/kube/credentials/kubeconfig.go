package credentials

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"

	"sigs.k8s.io/yaml"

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
	user := fmt.Sprintf("client-certificate: %q\n    client-key: %[1]q", k.Bundle)
	if k.Portable {
		bundle, err := os.ReadFile(k.Bundle)
		if err != nil {
			return nil, err
		}
		certificate, key, err := pki.Split(bundle)
		if err != nil {
			return nil, err
		}
		user = fmt.Sprintf("client-certificate-data: %s\n    client-key-data: %s", encode(certificate), encode(key))
	}
	name := cmp.Or(k.Name, "default")
	if plain, _ := yaml.Marshal(name); string(bytes.TrimSpace(plain)) != name {
		name = fmt.Sprintf("%q", name)
	}
	return fmt.Appendf(nil, kubeconfig, name, k.Server, encode(k.CA.PEM()), user), nil
}

// Write writes the kubeconfig.
func (k Kubeconfig) Write(path string, mode fs.FileMode) error {
	text, err := k.Text()
	if err != nil {
		return err
	}
	return fsutil.Write(path, text, mode)
}

var encode = base64.StdEncoding.EncodeToString

const kubeconfig = `apiVersion: v1
kind: Config
clusters:
- name: %[1]s
  cluster:
    server: https://%[2]s
    certificate-authority-data: %[3]s
users:
- name: %[1]s
  user:
    %[4]s
contexts:
- name: %[1]s
  context:
    cluster: %[1]s
    user: %[1]s
current-context: %[1]s
`
