package preflight

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/config"
	"rove/internal/kube/component"
)

// knownRuntimes are programs by the name of their RuntimeClass, which is k3s's where it has one.
var knownRuntimes = map[string]string{
	"nvidia": "nvidia-container-runtime", "nvidia-experimental": "nvidia-container-runtime-experimental", "nvidia-cdi": "nvidia-container-runtime.cdi",
	"crun": "crun", "gvisor": "containerd-shim-runsc-v1", "kata": "containerd-shim-kata-v2",
	"spin": "containerd-shim-spin-v2", "wasmtime": "containerd-shim-wasmtime-v1", "wasmedge": "containerd-shim-wasmedge-v1", "wasmer": "containerd-shim-wasmer-v1",
}

// KnownRuntimes returns the names of the RuntimeClasses that rove may make.
func KnownRuntimes() []string { return slices.Sorted(maps.Keys(knownRuntimes)) }

func findRuntimes() map[string]component.Runtime {
	found := map[string]component.Runtime{}
	for name, program := range knownRuntimes {
		// Operators install theirs off the PATH.
		for _, folder := range []string{"/usr/local/nvidia/toolkit/", "/opt/kwasm/bin/", ""} {
			if path, err := exec.LookPath(folder + program); err != nil {
				continue
			} else if strings.HasPrefix(program, "containerd-shim-") {
				found[name] = component.Runtime{Shim: path}
			} else {
				found[name] = component.Runtime{Runc: path}
			}
			break
		}
	}
	return found
}

// CheckFiles returns the faults of the files and programs that the settings name. It needs no root.
func CheckFiles(c config.Config) error {
	faults := []error{checkNotAnothers(c.DataDir)}
	if c.KubeconfigGroup != "" {
		_, err := c.KubeconfigGID()
		faults = append(faults, err)
	}
	if _, err := exec.LookPath(c.OnMove); c.OnMove != "" && err != nil {
		faults = append(faults, fault.Usagef("on-move: %w", err).Remedy("name a program that exists and is executable; put any arguments in a script"))
	}
	for _, file := range []config.NamedFile{
		{Setting: "audit-policy-file", Path: c.Hardening.AuditPolicy},
		{Setting: "pod-security-admission-config-file", Path: c.Hardening.Admission},
	} {
		if _, err := os.Stat(file.Path); file.Path != "" && err != nil {
			faults = append(faults, missing(file.Setting, err))
		}
	}
	if !c.RunsPods() {
		return errors.Join(faults...)
	}
	faults = append(faults, checkSELinux(c, "/sys/fs/selinux"))
	if _, err := os.ReadFile(c.KubeletFile()); c.KubeletFile() != "" && err != nil {
		faults = append(faults, missing("kubelet-arg config", err))
	}
	if _, err := c.Runtime.Registries(); err != nil {
		faults = append(faults, fault.Usagef("%w", err))
	}
	for setting, path := range map[string]string{"resolv-conf": c.ResolvConf, "image-credential-provider-config": c.Runtime.CredentialConfig} {
		if _, err := os.Stat(path); path != "" && err != nil {
			faults = append(faults, missing(setting, err))
		}
	}
	unread, _ := filepath.Glob(filepath.Join(c.KubeletDropIns, "*.y*ml"))
	for _, path := range unread {
		faults = append(faults, fault.Usagef("the kubelet would not read %s", path).Remedy("give it a name that ends in .conf"))
	}
	dropIns, _ := filepath.Glob(filepath.Join(c.Runtime.DropIns, "*.toml"))
	if _, found := findRuntimes()[c.Runtime.Default]; !found && len(dropIns) == 0 && c.Runtime.Default != "" && c.Runtime.Default != "runc" {
		faults = append(faults, fault.Usagef("default-runtime: this host has no runtime %s", c.Runtime.Default).Remedy("install it, or describe it in %s", c.Runtime.DropIns))
	}
	return errors.Join(faults...)
}
