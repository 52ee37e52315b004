package podnet

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/wellknown"
)

const (
	cniConfigName = "10-rove.conflist"
	// asideSuffix hides a configuration from container runtimes.
	asideSuffix = ".before-rove"
)

var (
	cniConfigFile = filepath.Join(datadir.CNIConfig, cniConfigName)
	// namesRove matches rove's network, its bridge or its file, as the configuration of an add-on that builds on it does.
	namesRove = regexp.MustCompile(`\brove0?\b`)
)

// CNIConfig returns the CNI configuration. It keeps the plugins that add-ons have chained to the former one.
func (p Plan) CNIConfig(proxyMode string, former []byte) ([]byte, error) {
	type object = map[string]any
	var ranges [][]object
	for _, pods := range p.Own.Pods {
		ranges = append(ranges, []object{{"subnet": pods}})
	}
	// portmap knows no other, and kube-proxy's ipvs mode uses iptables too.
	backend := "iptables"
	if proxyMode == "nftables" {
		backend = proxyMode
	}
	plugins := []object{
		{
			"type": "bridge", "bridge": wellknown.Bridge, "mtu": p.MTU, "isDefaultGateway": true, "hairpinMode": true,
			// Leases vanish at a reboot, as their pods do.
			"ipam": object{"type": "host-local", "ranges": ranges, "dataDir": filepath.Join(datadir.Runtime, "ipam")},
		},
		{"type": "portmap", "backend": backend, "capabilities": object{"portMappings": true}},
	}
	var list struct{ Plugins []object }
	if json.Unmarshal(former, &list) == nil {
		notChained := func(plugin object) bool {
			return slices.Contains([]any{"bridge", "portmap", nil}, plugin["type"])
		}
		plugins = append(plugins, slices.DeleteFunc(list.Plugins, notChained)...)
	}
	// One that is there may have limits that someone has given it.
	if !slices.ContainsFunc(plugins, func(plugin object) bool { return plugin["type"] == "bandwidth" }) {
		plugins = append(plugins, object{"type": "bandwidth", "capabilities": object{"bandwidth": true}})
	}
	return json.MarshalIndent(object{"cniVersion": "1.0.0", "name": "rove", "plugins": plugins}, "", "  ")
}

func (p Plan) writeCNIConfig(proxyMode string) error {
	former, _ := os.ReadFile(cniConfigFile)
	config, err := p.CNIConfig(proxyMode, former)
	if err != nil {
		return err
	}
	return fsutil.Write(cniConfigFile, config, 0o644)
}

// rivalConfigs returns the files that would replace rove's network. A runtime uses the first in the folder by name.
func rivalConfigs(folder string) (paths []string) {
	for _, path := range datadir.Entries(folder) {
		if filepath.Base(path) >= cniConfigName || !slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(path)) {
			continue
		}
		if text, err := os.ReadFile(path); err == nil && !namesRove.Match(text) {
			paths = append(paths, path)
		}
	}
	return paths
}

// setAside renames a configuration, and returns its new path.
func setAside(path string) (string, error) {
	aside := path + asideSuffix
	for fsutil.Exists(aside) {
		aside += asideSuffix
	}
	return aside, fsutil.Rename(path, aside)
}

// restoreConfigs undoes setAside, except where a name has been taken again.
func restoreConfigs(folder string) (err error) {
	for _, aside := range slices.Backward(datadir.Entries(folder)) { // the newest copy has the longest name
		if path, _, found := strings.Cut(aside, asideSuffix); found && !fsutil.Exists(path) {
			err = errors.Join(err, fsutil.Rename(aside, path))
		}
	}
	return err
}
