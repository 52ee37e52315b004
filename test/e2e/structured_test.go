package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"rove/internal/cluster/pki"
	"rove/test/lab"
	"rove/test/stage"
)

// The last authorizer allows everything, so only what comes before the file's can refuse.
const authorizationYAML = `
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}, {type: AlwaysAllow, name: alwaysallow}]
`

const authenticationYAML = `
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: "https://issuer.lab.test", discoveryURL: "https://127.0.0.1:9443/discovery", audiences: [rove], certificateAuthority: %q}
  claimMappings: {username: {expression: '"lab:" + claims.sub'}}
`

// startIssuer serves an OpenID issuer's keys on a node, and returns its CA and a token from it.
func startIssuer(n *stage.Node, subject string) (trusted []byte, token string) {
	ca, err := pki.NewCA("lab")
	n.Must(err)
	key, err := pki.NewKey()
	n.Must(err)
	certificate, err := ca.Issue(pki.Leaf{Hosts: []string{"127.0.0.1"}}, &key.PublicKey, time.Now())
	n.Must(err)
	signer, err := rsa.GenerateKey(rand.Reader, 2048)
	n.Must(err)
	encode := base64.RawURLEncoding.EncodeToString
	n.Write("/etc/issuer/bundle.pem", string(certificate)+string(pki.EncodeKey(key)))
	n.Write("/etc/issuer/discovery", `{"issuer": "https://issuer.lab.test", "jwks_uri": "https://127.0.0.1:9443/keys"}`)
	n.Write("/etc/issuer/keys", fmt.Sprintf(`{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, encode(signer.N.Bytes())))
	n.Host.Start("sh", "-c", "cd /etc/issuer && exec openssl s_server -quiet -WWW -accept 127.0.0.1:9443 -cert bundle.pem")

	claims := fmt.Appendf(nil, `{"iss": "https://issuer.lab.test", "aud": "rove", "sub": %q, "exp": %d}`, subject, time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(rand.Reader, signer, crypto.SHA256, digest[:])
	n.Must(err)
	return ca.Certificate.PEM(), signed + "." + encode(signature)
}

func TestLongStructuredAuth(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10")
	ca, token := startIssuer(server, "visitor")
	authentication := fmt.Sprintf(authenticationYAML, ca)
	server.Write("/etc/authorization.yaml", authorizationYAML)
	server.Write("/etc/authentication.yaml", authentication+"anonymous: {enabled: true, conditions: [{path: /livez}]}\n")
	server.Start("server", "--disable-agent", "--disable", "metrics-server",
		"--kube-apiserver-arg", "authorization-config=/etc/authorization.yaml", "--kube-apiserver-arg", "authentication-config=/etc/authentication.yaml").Ready()
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server).Ready()
	call := func(path string, options ...string) func() (string, error) {
		return outputOf(agent, append([]string{"curl", "--silent", "--insecure", "--write-out", " status %{http_code}", "https://10.1.0.10:6443" + path}, options...)...)
	}

	step(l, "anonymous requests, on the listed path only", func(*testing.T) {
		l.Eventually("/livez", says("status 200", call("/livez")))
		l.Must(says("status 401", call("/api/v1/services"))())
	})

	step(l, "a token of the issuer, which no role binds", func(*testing.T) {
		l.Eventually("Services", says("ServiceList", call("/api/v1/services", "--oauth2-bearer", token)))
		l.Must(says("status 401", call("/api/v1/services", "--oauth2-bearer", token[:len(token)-8]+"AAAAAAAA"))())
	})

	step(l, "a removed node is refused first", func(*testing.T) {
		agent.Run("cp", stage.DataDir+"/agent/kubelet-client.pem", "/var/tmp/kubelet.pem")
		asKubelet := call("/api/v1/services", "--cert", "/var/tmp/kubelet.pem")
		l.Must(says("ServiceList", asKubelet)())
		server.Run("rove", "node", "remove", "agent")
		l.Eventually("the refusal", says("this node was removed", asKubelet, "status 403"))
	})

	step(l, "a file with no word on anonymous requests leaves them off", func(*testing.T) {
		server.Stop()
		server.Write("/etc/authentication.yaml", authentication)
		server.Start().Ready()
		l.Must(says("status 401", call("/livez"))())
	})
}
