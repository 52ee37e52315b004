package node

import (
	"context"
	"encoding/json"

	"rove/internal/base/fault"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
)

// startChanges starts what answers the commands that change the whole cluster. server is nil on an agent.
func startChanges(m *member, a *admin, server *serverBase, roles []role) error {
	plane := roles[0].plane
	startImages(m, a, plane)
	installer, err := startUpgrades(m, a, server, plane)
	if err != nil {
		return err
	}
	startPromotions(m, a, server, plane, installer.Trying)
	return nil
}

// onlyServers has an agent say where these commands belong.
func onlyServers(api *adminapi.Server, methods ...string) {
	for _, name := range methods {
		adminapi.Answer(api, wire.Method[json.RawMessage, wire.None](name), func(context.Context, json.RawMessage) (wire.None, error) {
			return wire.None{}, fault.Errorf("this node is an agent").Remedy("run the command on a server, or give an administrator's --kubeconfig")
		})
	}
}
