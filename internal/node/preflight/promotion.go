package preflight

import (
	"errors"
	"slices"

	"rove/internal/config"
)

// CheckPromotion returns why the machine of a running agent could not run it as this server.
func CheckPromotion(agent, server config.Config) error {
	faults := []error{CheckFiles(server), checkWritable(server.Kubeconfig)}
	held := portsOf(agent)
	for _, p := range portsOf(server) {
		if !slices.ContainsFunc(held, func(own port) bool { return own.protocol == p.protocol && own.number == p.number }) {
			faults = append(faults, p.explain(p.try()))
		}
	}
	return errors.Join(faults...)
}
