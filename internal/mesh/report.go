package mesh

import (
	"fmt"
	"strings"

	"rove/internal/base/health"
)

func (m *Mesh) reportLost() {
	s := m.situation()
	lost := map[string]string{}
	for _, p := range s.peers {
		if !s.linked[p.ID()] && (p.IsServer() || !m.Seen(p.ID())) {
			lost[p.Name] = fmt.Sprintf("there is no link to the %s %s, last seen at %s", p.Role, p.Name, p.Address)
		}
	}
	m.Conditions.Replace(health.PeerLost, lost)

	if s.own.IsServer() || len(s.dialled) > 0 {
		m.Conditions.Clear(health.NoServer, "")
		return
	}
	var places []string
	for _, p := range s.lostServers() {
		places = append(places, fmt.Sprintf("%s, last seen at %s", p.Name, p.Address))
	}
	m.Conditions.Raise(health.NoServer, "", "waiting for a server; none answers: "+strings.Join(append(places, s.own.Seeds...), "; "))
}
