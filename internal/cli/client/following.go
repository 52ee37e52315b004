package client

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/mesh/follow"
	"rove/internal/mesh/wire"
)

// A kubeconfig that follows names a proxy on loopback, and has "rove connect" as its credential plugin, which is how that
// is started on demand. kubectl calls no plugin for a user that has a certificate, so the plugin is given that, in these.
const (
	certificateVariable = "ROVE_CONNECT_CERTIFICATE"
	keyVariable         = "ROVE_CONNECT_KEY"
	targetsVariable     = "ROVE_CONNECT_SERVERS"
)

const pluginAPI = "client.authentication.k8s.io/v1"

// FollowThrough rewrites a kubeconfig with a certificate in it as one that follows. It asks a server where the others are.
// target is the host:port that the kubeconfig has.
func FollowThrough(ctx context.Context, server wire.Opener, kubeconfig, target string) (string, error) {
	targets, err := follow.ListTargets.Call(ctx, server, wire.None{})
	if err != nil {
		return "", err
	}
	if !slices.Contains(targets, target) {
		targets = slices.Insert(targets, 0, target)
	}
	return rewrite(kubeconfig, targets)
}

func rewrite(kubeconfig string, targets []string) (string, error) {
	config, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil {
		return "", err
	}
	for _, c := range config.Clusters {
		c.Server = "https://" + wellknown.Local(portFor(c.CertificateAuthorityData)).String()
	}
	for name, user := range config.AuthInfos {
		config.AuthInfos[name] = &api.AuthInfo{Exec: &api.ExecConfig{
			APIVersion: pluginAPI, Command: "rove", Args: []string{"connect", "--credential"},
			ProvideClusterInfo: true, InteractiveMode: api.NeverExecInteractiveMode,
			InstallHint: "This kubeconfig needs rove on the PATH. The small rove-client build for this system will do, under the name rove.",
			Env: []api.ExecEnvVar{
				{Name: targetsVariable, Value: strings.Join(targets, ",")},
				{Name: certificateVariable, Value: base64.StdEncoding.EncodeToString(user.ClientCertificateData)},
				{Name: keyVariable, Value: base64.StdEncoding.EncodeToString(user.ClientKeyData)},
			},
		}}
	}
	text, err := clientcmd.Write(*config)
	return string(text), err
}

// portFor gives each cluster a port of its own, below those of NodePorts and of clients.
func portFor(ca []byte) uint16 {
	digest := sha256.Sum256(ca)
	return 20000 + binary.BigEndian.Uint16(digest[:])%10000
}

// following is what a kubeconfig says of its proxy.
type following struct {
	listen  netip.AddrPort
	ca      []byte
	targets []string
}

var errNotFollowing = fault.Usagef("this is no kubeconfig that follows").Remedy("write one on a server with: rove kubeconfig --follow")

func newFollowing(server string, ca []byte, targets string) (following, error) {
	listen, err := netip.ParseAddrPort(strings.TrimPrefix(server, "https://"))
	if err != nil || !listen.Addr().IsLoopback() || len(ca) == 0 {
		return following{}, errNotFollowing
	}
	return following{listen, ca, strings.FieldsFunc(targets, func(r rune) bool { return r == ',' })}, nil
}

// followingIn reads a kubeconfig as kubectl would.
func followingIn(file, context string) (following, error) {
	config, err := loadKubeconfig(file, context)
	if err != nil {
		return following{}, err
	}
	if config.ExecProvider == nil {
		return following{}, errNotFollowing
	}
	i := slices.IndexFunc(config.ExecProvider.Env, func(v api.ExecEnvVar) bool { return v.Name == targetsVariable })
	if i < 0 {
		return following{}, errNotFollowing
	}
	return newFollowing(config.Host, config.CAData, config.ExecProvider.Env[i].Value)
}
