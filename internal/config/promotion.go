package config

import (
	"errors"
	"os"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
)

// PromotionMark is the file that an agent writes before it becomes a server.
func PromotionMark(dir datadir.Dir) string { return dir.Node("promoted") }

// Promoted reports whether a disk is that of an agent that has become a server.
func Promoted(dir datadir.Dir) bool {
	_, noMark := os.Stat(PromotionMark(dir))
	_, noRecord := os.Stat(dir.Record())
	return noMark == nil && noRecord == nil
}

// Resolve reads every source, and reports all of their faults at once. It changes nothing. Even with an error, the result
// holds what could be read.
//
// An agent that was promoted is a server, so its service and its command line need no change.
func Resolve(src Sources) (Resolved, error) {
	resolved, err := resolve(src)
	if src.Role != cluster.Agent {
		return resolved, err
	}
	src.Role = cluster.Server
	if Promoted(resolved.DataDir) {
		return resolve(src)
	}
	resolved.asServer = func() (Resolved, error) { return resolve(src) }
	return resolved, err
}

// AsServer returns the settings that an agent would have after its promotion. It reads the files afresh.
func (c Config) AsServer() (Config, error) {
	if c.asServer == nil {
		return Config{}, errors.New("these are not an agent's settings")
	}
	resolved, err := c.asServer()
	return resolved.Config, err
}

// Tuning names the settings that a server has, and that change what the cluster does unless every server has them.
func (c Config) Tuning() (names []string) {
	for name, given := range map[string]bool{
		"kube-apiserver-arg":                 len(c.APIServerArgs) > 0,
		"kube-controller-manager-arg":        len(c.ControllerArgs) > 0,
		"kube-scheduler-arg":                 len(c.SchedulerArgs) > 0,
		"profile":                            c.Hardening.CIS,
		"audit-policy-file":                  c.Hardening.AuditPolicy != "",
		"pod-security-admission-config-file": c.Hardening.Admission != "",
		"etcd-arg":                           len(c.EtcdArgs) > 0,
		"default-local-storage-path":         c.LocalStoragePath != "",
		"system-default-registry":            c.SystemRegistry != "",
	} {
		if given {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
