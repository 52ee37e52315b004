package component

import (
	"fmt"

	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/kube/apihooks"
)

// metricsHost is the name under which the API server calls metrics-server.
const metricsHost = programs.MetricsServer + ".kube-system.svc"

// MetricsServerArgs returns metrics-server's arguments. Each server runs one, which only it can reach.
func (n Node) MetricsServerArgs() []string {
	f := n.frontProxied()
	for _, flag := range []string{"kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"} {
		f[flag] = n.ServerKubeconfig(programs.MetricsServer)
	}
	f["bind-address"] = wellknown.Loopback.String()
	f["secure-port"] = fmt.Sprint(wellknown.MetricsServerPort)
	f["tls-cert-file"] = n.tls("metrics-serving.pem")
	f["tls-private-key-file"] = n.tls("metrics-serving.pem")
	f["authentication-skip-lookup"] = "true"
	f["profiling"] = "false"
	f[apihooks.EgressFlag] = n.DataDir.EgressSocket()
	f["kubelet-preferred-address-types"] = "Hostname,InternalIP"
	f["metric-resolution"] = "15s"
	return f.with(nil)
}

// frontProxied returns the flags by which a server believes the API server about who is calling.
func (n Node) frontProxied() flags {
	return flags{
		"requestheader-client-ca-file":       n.tls("front-proxy-ca.crt"),
		"requestheader-allowed-names":        frontProxyUser,
		"requestheader-username-headers":     "X-Remote-User",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",
	}
}
