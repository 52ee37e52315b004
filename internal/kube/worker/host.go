// Package worker runs what a node needs for pods: the container runtime, the kubelet and kube-proxy, with their
// certificates.
package worker

import (
	"errors"
	"net/netip"
	"os"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/host/payload"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
)

// PrepareHost writes the programs and the files that the components start from.
func PrepareHost(n component.Node, trust cluster.Trust) error {
	dir := n.DataDir
	return errors.Join(
		writeFiles(n, trust),
		payload.Unpack(dir.Bin(), payload.ForPods...),
		os.MkdirAll(datadir.Runtime, 0o711),
		os.RemoveAll(datadir.Running),
		os.Symlink(string(dir), datadir.Running),
	)
}

func writeFiles(n component.Node, trust cluster.Trust) error {
	errs := []error{
		fsutil.WriteAll(n.AgentFiles(trust)),
		fsutil.MakeDir(n.KubeletDropIns, 0o755),
		fsutil.MakeDir(n.DataDir.Images(), 0o755),
	}
	write := func(path string, server netip.AddrPort, kind credentials.Kind) {
		k := credentials.Kubeconfig{Server: server.String(), CA: trust.CA, Bundle: n.NodeBundle(kind)}
		errs = append(errs, k.Write(path, fsutil.Private))
	}
	write(n.KubeletKubeconfig(), n.Balancer(), credentials.KubeletClient)
	write(n.NetworkKubeconfig(), n.Balancer(), credentials.NetworkClient)
	write(n.DNSKubeconfig(), n.PodBalancer(), credentials.NetworkClient)
	return errors.Join(errs...)
}
