package adminapi

import (
	"context"
	"net"
	"path"
	"slices"

	"rove/internal/base/fault"
	"rove/internal/kube/controlplane"
	"rove/internal/kube/credentials"
)

// ServeKubeconfig answers the command that prints an administrator's kubeconfig for another machine.
func (s *Server) ServeKubeconfig(files *controlplane.Files) {
	Answer(s, GetKubeconfig, func(_ context.Context, target string) (Kubeconfig, error) {
		k := Kubeconfig{Server: target, Lasts: true}
		if target == "" {
			names := files.Roster.Get().WithTLSNames(files.Node.TLSNames).TLSNames
			k.Server, k.Lasts = credentials.LastingAddress(files.Book.Own(), names)
		} else if host, _, _ := net.SplitHostPort(target); !covers(files.APIHosts(), host) {
			return Kubeconfig{}, fault.Errorf("the API's certificate is not for %s", host).Remedy("restart a server with --tls-san %s", host)
		}
		text, err := files.AdminKubeconfig(k.Server).Text()
		k.Text = string(text)
		return k, err
	})
}

// covers reports whether one of a certificate's names, which may be a wildcard, is for host.
func covers(names []string, host string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		matches, _ := path.Match(name, host)
		return matches
	})
}
