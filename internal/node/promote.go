package node

import (
	"errors"

	"rove/internal/config"
	"rove/internal/node/adminapi"
	"rove/internal/node/preflight"
	"rove/internal/node/promote"
	"rove/internal/node/promote/promoteapi"
)

// startPromotions gives the node its part in rove node promote. plane is nil on an agent.
func startPromotions(m *member, a *admin, server *serverBase, plane *plane, upgrading func() bool) {
	if plane == nil {
		onlyServers(a.api, string(promoteapi.Promote), string(promoteapi.Status))
		agent := &promote.Agent{Config: m.Config, Self: m.spec.Member, Trust: m.trust, Restart: m.Restart, Check: func(c config.Config) error {
			if upgrading() {
				return errors.New("it is being upgraded")
			}
			return preflight.CheckPromotion(m.Config, c)
		}}
		agent.Serve(&m.mesh.Calls)
		return
	}
	promoter := promote.Server{
		Mesh: m.mesh, Roster: plane.docs.Roster, Embedded: server.backend.Embedded(), Tuning: m.Config.Tuning(),
		Datastore: plane.keeper.Describe, Admit: server.port.Gate.Host().Admit,
	}
	adminapi.Share(a.api, promoteapi.Promote, promoter.Promote)
	adminapi.Show(a.api, promoteapi.Status, promoter.Progress)
	m.Reconcile("a promotion", promoter.Run)
}
