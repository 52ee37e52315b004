package cli

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/host/cri"
	"rove/internal/host/payload"
	"rove/internal/kube/component"
)

// tools are the upstream commands that people run themselves.
var tools = map[string]string{
	component.Kubectl: "Run kubectl, as this cluster's administrator",
	component.Ctr:     "Run ctr, on this node's containerd",
	payload.Crictl:    "Run crictl, on this node's containerd",
}

func isTool(name string) bool { return tools[name] != "" }

// prepareTool points a tool at this node, unless the user has pointed it elsewhere. For crictl, which is a
// program of its own, it does not return.
func prepareTool(name string) error {
	node := locateNode("", "").Config
	switch name {
	case component.Kubectl:
		// The configured file comes first, since it may have been made readable to this user.
		for _, path := range []string{node.Kubeconfig, component.Node{Config: node}.ServerKubeconfig(component.Admin)} {
			if _, err := os.Stat(path); err == nil {
				return setDefault("KUBECONFIG", path)
			}
		}
		return nil
	case component.Ctr:
		return errors.Join(setDefault("CONTAINERD_ADDRESS", datadir.ContainerdSocket), setDefault("CONTAINERD_NAMESPACE", cri.Namespace),
			os.Setenv("PATH", os.Getenv("PATH")+":"+node.DataDir.Bin()))
	}
	if node.DataDir.IsNew() || !fsutil.Exists(node.DataDir.Bin()) {
		return fault.Errorf("no node has run pods in %s", node.DataDir).Remedy("start rove first")
	}
	settings := filepath.Join(node.DataDir.Bin(), "crictl.yaml")
	if err := errors.Join(
		payload.Unpack(node.DataDir.Bin(), payload.Crictl),
		fsutil.Write(settings, []byte("runtime-endpoint: unix://"+datadir.ContainerdSocket+"\n"), 0o644),
	); err != nil {
		return fault.Errorf("%w", err).Remedy("run the command with sudo")
	}
	if err := setDefault("CRI_CONFIG_FILE", settings); err != nil {
		return err
	}
	return syscall.Exec(filepath.Join(node.DataDir.Bin(), payload.Crictl), os.Args, os.Environ())
}

func setDefault(variable, value string) error {
	if os.Getenv(variable) != "" {
		return nil
	}
	return os.Setenv(variable, value)
}
