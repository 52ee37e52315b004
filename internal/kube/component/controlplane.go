package component

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/kube/apihooks"
	"rove/internal/kube/credentials"
)

// Admin names the administrator's files, beside those named for components.
const Admin = "admin"

// Rove names the certificate with which rove itself calls the API. No person gets it, so it is never revoked.
const Rove = "rove"

const frontProxyUser = "front-proxy-client"

func (n Node) tls(name string) string { return n.DataDir.Server("tls", name) }

// ClientBundle is the path of the certificate of Admin, or of a component of the control plane.
func (n Node) ClientBundle(user string) string { return n.tls(user + ".pem") }

// ServerKubeconfig is the path of the kubeconfig that goes with ClientBundle.
func (n Node) ServerKubeconfig(user string) string { return n.DataDir.Server(user + ".kubeconfig") }

// APIBundle is the path of the API's certificate and key.
func (n Node) APIBundle() string { return n.tls("api.pem") }

// ControlPlaneBundles returns the control plane's certificates.
func (n Node) ControlPlaneBundles(r cluster.Record, apiHosts []string, adminGeneration uint64) []credentials.Bundle {
	a := r.CAs
	client := func(name string, groups ...string) pki.Leaf {
		return pki.Leaf{Name: name, Groups: groups, Client: true}
	}
	own := cluster.Group(n.Member.ID())
	return []credentials.Bundle{
		credentials.Local(n.APIBundle(), a.Serving, pki.Leaf{Name: programs.APIServer, Hosts: apiHosts}),
		credentials.Local(n.tls("api-to-kubelet.pem"), a.Client, client(programs.APIServer, "system:masters", own)),
		credentials.Local(n.tls("front-proxy.pem"), a.FrontProxy, client(frontProxyUser)),
		credentials.Local(n.ClientBundle(programs.ControllerManager), a.Client, client("system:"+programs.ControllerManager, own)),
		credentials.Local(n.ClientBundle(programs.Scheduler), a.Client, client("system:"+programs.Scheduler, own)),
		credentials.Local(n.ClientBundle(programs.MetricsServer), a.Client, client("system:"+programs.MetricsServer, own)),
		credentials.Local(n.tls("metrics-serving.pem"), a.Serving, pki.Leaf{Name: programs.MetricsServer, Hosts: []string{metricsHost}}),
		// Without this each would spend its first half second on an RSA key.
		credentials.Local(n.tls("controllers-serving.pem"), a.Serving, pki.Leaf{Name: programs.ControllerManager, Hosts: []string{programs.ControllerManager, programs.Scheduler}}),
		credentials.Local(n.ClientBundle(Rove), a.Client, client("system:"+Rove, cluster.Masters, own)),
		// People carry this one away, so it does not end with the server that made it.
		credentials.Local(n.ClientBundle(Admin), a.Client, client(cluster.SharedAdmin, cluster.SharedAdminGroups(adminGeneration)...)),
	}
}

// ControlPlaneFiles returns what the control plane reads besides its bundles, by path.
func (n Node) ControlPlaneFiles(r cluster.Record) map[string][]byte {
	a := r.CAs
	files := map[string][]byte{
		n.tls("serving-ca.crt"):      a.Serving.Certificate.PEM(),
		n.tls("serving-ca.key"):      a.Serving.KeyPEM(),
		n.tls("client-ca.crt"):       a.Client.Certificate.PEM(),
		n.tls("client-ca.key"):       a.Client.KeyPEM(),
		n.tls("front-proxy-ca.crt"):  a.FrontProxy.Certificate.PEM(),
		n.tls("service-account.key"): []byte(r.ServiceAccountKey),
		n.tls("encryption.json"): encode(object{
			"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
			"resources": []object{{
				"resources": []string{"secrets"},
				"providers": n.ciphers(r),
			}},
		}),
		n.DataDir.Server("egress.json"): encode(object{
			"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
			"egressSelections": []object{{"name": "cluster", "connection": object{
				"proxyProtocol": "HTTPConnect",
				"transport":     object{"uds": object{"udsName": n.DataDir.EgressSocket()}},
			}}},
		}),
	}
	maps.Copy(files, n.hardeningFiles())
	return files
}

// ciphers has both on every server, so that each reads what any has written. The first is the one that writes.
// AES-GCM is not offered, since its key would have to be changed every 200,000 writes.
func (n Node) ciphers(r cluster.Record) []object {
	ciphers := []object{
		{"secretbox": object{"keys": []object{{"name": "1", "secret": r.SecretsKey}}}},
		{"aescbc": object{"keys": []object{{"name": "1", "secret": token.Key(r.SecretsKey).Prove([]byte("aescbc"))}}}},
	}
	if ciphers[1][n.SecretsCipher] != nil {
		slices.Reverse(ciphers)
	}
	return ciphers
}

// APIServerArgs returns the API server's arguments. None holds an address of the machine, so no move restarts it.
func (n Node) APIServerArgs() []string {
	issuer := "https://kubernetes.default.svc." + n.Settings.Domain
	f := flags{
		apihooks.HandoffFlag:       n.DataDir.HandoffSocket(),
		apihooks.HostsFlag:         n.DataDir.APIHosts(),
		apihooks.MembersFlag:       n.DataDir.Members(),
		"secure-port":              fmt.Sprint(n.APIPort),
		"advertise-address":        n.Settings.Primary().NodeLocal().String(),
		"endpoint-reconciler-type": "none",
		"etcd-servers":             EtcdEndpoint(n.DataDir),
		"service-cluster-ip-range": cluster.Commas(n.Settings.ServiceRanges),
		"service-node-port-range":  n.Settings.NodePorts,

		"tls-cert-file":              n.APIBundle(),
		"tls-private-key-file":       n.APIBundle(),
		"client-ca-file":             n.tls("client-ca.crt"),
		"anonymous-auth":             "false",
		"authorization-mode":         "Node,RBAC",
		"enable-admission-plugins":   "NodeRestriction",
		"allow-privileged":           "true",
		"encryption-provider-config": n.tls("encryption.json"),
		"profiling":                  "false",

		"service-account-issuer":           issuer,
		"service-account-jwks-uri":         issuer + "/openid/v1/jwks", // by default on the advertised address, which agents do not serve
		"service-account-key-file":         n.tls("service-account.key"),
		"service-account-signing-key-file": n.tls("service-account.key"),

		"egress-selector-config-file":     n.DataDir.Server("egress.json"),
		"kubelet-preferred-address-types": "Hostname,InternalIP",
		"kubelet-certificate-authority":   n.tls("serving-ca.crt"),
		"kubelet-client-certificate":      n.tls("api-to-kubelet.pem"),
		"kubelet-client-key":              n.tls("api-to-kubelet.pem"),

		"enable-aggregator-routing": "true",
		"proxy-client-cert-file":    n.tls("front-proxy.pem"),
		"proxy-client-key-file":     n.tls("front-proxy.pem"),

		// Otherwise open watches hold up a stop for a minute.
		"shutdown-watch-termination-grace-period": "1s",
		"shutdown-send-retry-after":               "true",
	}
	maps.Copy(f, n.frontProxied())
	maps.Copy(f, n.hardeningFlags())
	if n.Store.Kind == dsn.Etcd {
		f["etcd-servers"] = strings.Join(n.Store.URLs, ",")
		f["etcd-cafile"] = n.Store.TLS.CA
		f["etcd-certfile"] = n.Store.TLS.Cert
		f["etcd-keyfile"] = n.Store.TLS.Key
	}
	if !n.Tunnels() {
		f["kubelet-preferred-address-types"] = "InternalIP"
	}
	for _, name := range excludedBy(n.Config.APIServerArgs) {
		delete(f, name)
	}
	return n.logging(f).with(n.Config.APIServerArgs)
}

// excludedBy returns those of rove's flags that have to give way to a user's. A flag whose last value is empty is not
// in force: with neither authorization-config nor authorization-mode, the API server would allow every request.
func excludedBy(users []config.Arg) (names []string) {
	last := map[string]string{}
	for _, arg := range users {
		last[arg.Name] = arg.Value
	}
	for name, value := range last {
		if value != "" {
			names = append(names, excludes[name]...)
		}
	}
	return names
}

// excludes lists, for a flag that a user may give, those of rove's that the API server may refuse beside it.
var excludes = map[string][]string{
	"authorization-config":             {"authorization-mode"},
	"authentication-config":            {"anonymous-auth"}, // which is off in rove's API server even without the flag
	"service-account-signing-endpoint": {"service-account-key-file", "service-account-signing-key-file"},
}

// ControllerManagerArgs returns the controller manager's arguments.
func (n Node) ControllerManagerArgs(elect bool) []string {
	f := n.controller(programs.ControllerManager, wellknown.ControllersPort, elect)
	f["use-service-account-credentials"] = "true"
	// At upstream's 20 requests a second, making the controllers' accounts takes half of a first start.
	f["kube-api-qps"] = "100"
	f["kube-api-burst"] = "200"
	f["service-account-private-key-file"] = n.tls("service-account.key")
	f["root-ca-file"] = n.tls("serving-ca.crt")
	f["flex-volume-plugin-dir"] = n.DataDir.Server("flex-volumes")
	for signer, ca := range map[string]string{
		"kube-apiserver-client": "client-ca", "kubelet-client": "client-ca", "kubelet-serving": "serving-ca", "legacy-unknown": "serving-ca",
	} {
		f["cluster-signing-"+signer+"-cert-file"] = n.tls(ca + ".crt")
		f["cluster-signing-"+signer+"-key-file"] = n.tls(ca + ".key")
	}
	return f.with(n.ControllerArgs)
}

// SchedulerArgs returns the scheduler's arguments.
func (n Node) SchedulerArgs(elect bool) []string {
	return n.controller(programs.Scheduler, wellknown.SchedulerPort, elect).with(n.Config.SchedulerArgs)
}

func (n Node) controller(program string, port int, elect bool) flags {
	return n.logging(flags{
		"kubeconfig":                n.ServerKubeconfig(program),
		"authentication-kubeconfig": n.ServerKubeconfig(program),
		"authorization-kubeconfig":  n.ServerKubeconfig(program),
		"leader-elect":              fmt.Sprint(elect),
		"bind-address":              wellknown.Loopback.String(),
		"secure-port":               fmt.Sprint(port),
		"tls-cert-file":             n.tls("controllers-serving.pem"),
		"tls-private-key-file":      n.tls("controllers-serving.pem"),
		"profiling":                 "false",
	})
}
