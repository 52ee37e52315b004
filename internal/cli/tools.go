package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/programs"
	"rove/internal/config"
	"rove/internal/host/cri"
	"rove/internal/host/payload"
	"rove/internal/kube/component"
)

// tools are the upstream commands that people run themselves.
var tools = map[string]string{
	programs.Kubectl: "Run kubectl, as this cluster's administrator",
	programs.Ctr:     "Run ctr, on this node's containerd",
	payload.Crictl:   "Run crictl, on this node's containerd",
}

func isTool(name string) bool { return tools[name] != "" }

// runTool runs a tool in place of this process. It points the tool at this node, unless the user has pointed it elsewhere.
func runTool(name string, args []string) error {
	node := locateNode("", "").Config
	if name == payload.Crictl {
		return runCrictl(node.DataDir, args)
	}
	var err error
	if name == programs.Kubectl {
		err = pointKubectl(node, args[1:])
	} else {
		err = pointCtr(node.DataDir)
	}
	if err != nil {
		return err
	}
	executables := &payload.Executables{Dir: node.DataDir.Bin(), Keep: hasRun(node.DataDir)}
	path, err := executables.Path(name)
	if err != nil {
		return err
	}
	return syscall.Exec(path, args, os.Environ())
}

func hasRun(dir datadir.Dir) bool { return !dir.IsNew() && fsutil.Exists(dir.Bin()) }

func pointKubectl(node config.Config, args []string) error {
	// The configured file comes first, since it may have been made readable to this user.
	for _, path := range []string{node.Kubeconfig, component.Node{Config: node}.ServerKubeconfig(component.Admin)} {
		if _, err := os.Stat(path); err == nil {
			return setDefault("KUBECONFIG", path)
		}
	}
	return checkKubectlHasCluster(node.DataDir, args)
}

func pointCtr(dir datadir.Dir) error {
	return errors.Join(
		setDefault("CONTAINERD_ADDRESS", datadir.ContainerdSocket),
		setDefault("CONTAINERD_NAMESPACE", cri.Namespace),
		os.Setenv("PATH", os.Getenv("PATH")+":"+dir.Bin()),
	)
}

func runCrictl(dir datadir.Dir, args []string) error {
	if !hasRun(dir) || !fsutil.Exists(filepath.Join(dir.Bin(), payload.Runc)) {
		return fault.Errorf("no node has run pods in %s", dir).Remedy("start rove first")
	}
	settings := filepath.Join(dir.Bin(), "crictl.yaml")
	if err := errors.Join(
		payload.Unpack(dir.Bin(), payload.Crictl),
		fsutil.Write(settings, []byte("runtime-endpoint: unix://"+datadir.ContainerdSocket+"\n"), 0o644),
	); err != nil {
		return fault.Errorf("%w", err).Remedy("run the command with sudo")
	}
	if err := setDefault("CRI_CONFIG_FILE", settings); err != nil {
		return err
	}
	return syscall.Exec(filepath.Join(dir.Bin(), payload.Crictl), args, os.Environ())
}

// checkKubectlHasCluster says what is missing on a machine with no kubeconfig of rove's. kubectl would try localhost:8080.
func checkKubectlHasCluster(dir datadir.Dir, args []string) error {
	configured := os.Getenv("KUBECONFIG") != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != "" || fsutil.Exists(clientcmd.RecommendedHomeFile)
	if configured || !needsDefaultCluster(args) {
		return nil
	}
	const elsewhere = "give --kubeconfig a file that rove kubeconfig has printed on a server"
	switch _, err := os.ReadDir(dir.Node()); {
	case errors.Is(err, os.ErrPermission):
		return fault.Errorf("this user can read no kubeconfig").Remedy("on a server, run the command with sudo; or %s", elsewhere)
	case fsutil.Exists(dir.Membership()) && !fsutil.Exists(dir.Record()):
		return fault.Errorf("this node is an agent, which has no administrator's kubeconfig").Remedy("run the command on a server, or %s", elsewhere)
	}
	return fault.Errorf("no server has started in %s, so there is no kubeconfig", dir).Remedy("start one with rove server, or %s", elsewhere)
}

// callsAPI are kubectl's own commands that need a cluster, unless a flag says otherwise.
var callsAPI = strings.Fields(`annotate api-resources api-versions apply attach auth autoscale certificate cluster-info cordon cp create debug delete
	describe diff drain edit events exec explain expose get label logs patch port-forward proxy replace rollout run scale set taint top uncordon version wait`)

// needsDefaultCluster reports whether a command line of kubectl's calls an API, and does not say which.
func needsDefaultCluster(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	needs := false
	for i, arg := range args {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "--kubeconfig", "--server", "-s", "--help", "-h", "--client", "--local", "--dry-run":
			return false
		case "help", "config", "plugin", "kustomize", "completion":
			if i == 0 {
				return false
			}
		}
		needs = needs || slices.Contains(callsAPI, arg)
	}
	return needs
}

func setDefault(variable, value string) error {
	if os.Getenv(variable) != "" {
		return nil
	}
	return os.Setenv(variable, value)
}
