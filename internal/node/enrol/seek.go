package enrol

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/host/netmon"
	"rove/internal/mesh/join"
)

// wouldCreate reports whether the settings have a new server create a cluster in embedded etcd, if it finds none.
func wouldCreate(c config.Config) bool {
	return c.IsServer() && !c.DatastoreEndpoint.IsSet() && (len(c.Servers) == 0 || c.ClusterInit || c.BootstrapExpect > 0)
}

// MayCreate reports whether this start may end in a new cluster in embedded etcd.
func MayCreate(c config.Config) bool {
	t, _ := readToken(c.Token)
	return wouldCreate(c) && !Joined(c.DataDir) && t.Pin == ""
}

// CheckPin refuses a new server that is to create a cluster with the token of another, unless that one answers.
// It changes nothing.
func CheckPin(ctx context.Context, c config.Config) error {
	return Enrolment{Config: c}.checkPin(ctx)
}

func (e Enrolment) checkPin(ctx context.Context) error {
	c := e.Config
	t, _ := readToken(c.Token)
	onlyJoins := len(c.Servers) > 0 && c.BootstrapExpect == 0
	if t.Pin == "" || !wouldCreate(c) || onlyJoins || Joined(c.DataDir) {
		return nil
	}
	lan, stop, err := e.startLAN(ctx)
	if err != nil {
		return err
	}
	defer stop()
	if (join.Search{Applicant: join.Applicant{Key: identity.NewKey(), Pin: t.Pin}, Targets: c.SeedTargets, LAN: lan}).Locate(ctx) {
		return nil
	}
	return errPinned(t)
}

func errPinned(t token.Token) error {
	return fault.Usagef("the token belongs to cluster %s, so no other can be created with it, and none of its servers answers here", cluster.IDOf(t.Pin)).
		Remedy("to join that cluster, give --server alone; to create one, give a secret of your own or none")
}

// seek looks for the cluster that knows the token. An outcome with no welcome means that this server is to create it.
func (e Enrolment) seek(ctx context.Context, name string, t, agentToken token.Token) (o Outcome, err error) {
	c := e.Config
	s := join.Search{
		Applicant: join.Applicant{Key: e.Key, Name: name, Role: c.Role, Settings: e.stated, Pin: t.Pin, CAKeyHashes: c.CAKeyHashes, TokenKey: token.Derive(t.Secret)},
		Targets:   func() []string { return append(c.SeedTargets(), e.Hints()...) },
		Waiting:   func(why string) { e.Conditions.Raise(health.Joining, "", why) },
	}
	if !c.IsServer() {
		e.explainWait(&s)
	}
	if agentToken.Secret != "" {
		s.AgentKey = token.Derive(agentToken.Secret)
	}
	// A server may be a member that was wiped, and whose settings are from before its cluster existed. An agent's server
	// setting may be missing or outdated.
	if wouldCreate(c) || !c.IsServer() {
		lan, stop, err := e.startLAN(ctx)
		if err != nil {
			return o, err
		}
		defer stop()
		s.LAN = lan
	}
	if wouldCreate(c) && t.Pin == "" {
		if err := e.letCreate(&s, t); err != nil {
			return o, err
		}
	}
	o.Result, err = s.Run(ctx)
	if s.Voter != nil && o.Welcome == nil {
		o.Announce = s.Announce
	}
	return o, err
}

// explainWait has an agent's search say what it has found on the LAN, and what a person can do.
func (e Enrolment) explainWait(s *join.Search) {
	var strangers []string
	s.Met = func(id cluster.ID, knowsToken bool) {
		if !knowsToken && len(strangers) < 3 {
			strangers = append(strangers, fmt.Sprintf("; cluster %s is on this LAN, but does not know the token", id))
		}
	}
	remedy := ""
	if len(e.Config.Servers) == 0 {
		remedy = "; start one on this LAN, and let it take TCP and UDP port 6443, or say where one is: rove peer hint ADDRESS"
	}
	s.Waiting = func(why string) { e.Conditions.Raise(health.Joining, "", why+strings.Join(strangers, "")+remedy) }
}

// letCreate lets a search end in a new cluster.
func (e Enrolment) letCreate(s *join.Search, t token.Token) (err error) {
	c := e.Config
	s.Hold = func() error { return held(c.DataDir, t) }
	s.Met = func(id cluster.ID, knowsToken bool) {
		if !knowsToken {
			e.Console.Warn("Cluster %s is on this network, but has another token", id)
		} else if err := holdFor(c.DataDir, id, t); err != nil {
			e.Fail(err)
		}
	}
	if c.BootstrapExpect == 0 {
		s.MayCreate = true
		if len(c.Servers) > 0 {
			e.Console.Warn("With --cluster-init, each new server that finds no cluster creates its own; --bootstrap-expect is safer")
		}
		return nil
	}
	if s.Voter, err = join.NewVoter(e.Key.ID(), s.TokenKey, c.DataDir.Ballot(), c.BootstrapExpect, c.APIPort); err != nil {
		return err
	}
	e.Gate.Elect(s.Voter)
	return nil
}

// startLAN looks for servers nearby until stop, which frees the beacon port.
func (e Enrolment) startLAN(ctx context.Context) (lan *join.LAN, stop func(), err error) {
	open := e.OpenLAN
	if open == nil {
		open = openLAN
	}
	if lan, err = open(); err != nil {
		return nil, nil, err
	}
	lan.Port = e.Config.APIPort
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { lan.Run(ctx) })
	return lan, func() {
		cancel()
		wg.Wait()
	}, nil
}

func openLAN() (*join.LAN, error) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: wellknown.BeaconPort})
	if err != nil {
		// A rove that is being installed again holds that port. Answers to probes come to any.
		socket, err = net.ListenUDP("udp", nil)
	}
	return &join.LAN{Socket: socket, Network: netmon.Read}, err
}
