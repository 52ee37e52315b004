package enrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/host/netmon"
	"rove/internal/mesh/join"
	"rove/internal/node/console"
	"rove/internal/node/preflight"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

// Enrolment is what a new node needs in order to join or create a cluster.
type Enrolment struct {
	Config config.Config
	Key    identity.Key
	// Gate is nil on an agent.
	Gate *join.Gate
	// Bootstrap runs a bootstrapper against the datastore.
	Bootstrap func(context.Context, datastore.Bootstrapper) (created bool, err error)
	// Hints returns further places to look for a server.
	Hints func() []string
	// OpenLAN is nil for the machine's own network.
	OpenLAN    func() (*join.LAN, error)
	Conditions *health.Conditions
	Console    *console.Console
	// Fail ends the node.
	Fail func(error)

	// stated is what the node says of the cluster-wide settings.
	stated cluster.Settings
}

// Outcome is how a node became a member.
type Outcome struct {
	// Resumed means that it was one already.
	Resumed bool
	// Result is zero unless it joined through a server.
	join.Result
	// Announce is set for an elected first server. See join.Search.Announce.
	Announce func(ctx context.Context, done func() bool)
}

// Run returns once the disk belongs to a cluster.
func (e Enrolment) Run(ctx context.Context) (o Outcome, err error) {
	defer e.Conditions.Clear(health.Joining, "")
	if e.stated, err = e.awaitVPN(ctx); err != nil {
		return o, err
	}
	c := e.Config
	name, err := Name(c, e.Key.ID())
	if err != nil {
		return o, err
	}
	t, agentToken, err := e.awaitTokens(ctx)
	if err != nil {
		return o, err
	}
	switch {
	case c.DatastoreEndpoint.IsSet(): // which says whether there is a cluster
	case t.Secret == "":
		err = e.awaitLeave(ctx)
	default:
		o, err = e.seek(ctx, name, t, agentToken)
	}
	if err != nil {
		return o, err
	}
	if err := checkStillNew(c.DataDir); err != nil {
		return o, err
	}
	if o.Welcome != nil {
		err = e.accept(*o.Welcome, name, o.Remote.String())
	} else {
		err = e.create(ctx, name, t, agentToken)
	}
	if err != nil {
		return o, err
	}
	return o, fsutil.Remove(c.DataDir.Hold())
}

// awaitLeave returns once this server may create a cluster. With no token, it could join none.
func (e Enrolment) awaitLeave(ctx context.Context) error {
	report := e.Conditions.Reporter(health.Joining, "")
	return observe.Poll(ctx, func(context.Context) error {
		err := held(e.Config.DataDir, token.Token{})
		report(err)
		return err
	})
}

// Name returns the name that a new node asks for.
func Name(c config.Config, id identity.ID) (string, error) {
	name := c.NodeName
	if name == "" {
		host, err := os.Hostname()
		if err != nil {
			return "", err
		}
		name = strings.ToLower(host)
	}
	name = nameOf(name, c.WithNodeID, id)
	if err := cluster.CheckName(name); err != nil {
		return "", fault.Usagef("%w", err)
	}
	return name, nil
}

func nameOf(base string, withID bool, id identity.ID) string {
	if withID {
		return base + "-" + id.Short()
	}
	return base
}

// awaitTokens waits for token files, which a provisioning tool may deliver after rove has started.
func (e Enrolment) awaitTokens(ctx context.Context) (own, agents token.Token, err error) {
	waitErr := observe.Poll(ctx, func(context.Context) error {
		if own, err = readToken(e.Config.Token); err == nil {
			agents, err = readToken(e.Config.AgentToken)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		e.Conditions.Raise(health.Joining, "", fmt.Sprintf("waiting for a token's file: %v", err))
		return err
	})
	for _, t := range []token.Token{own, agents} {
		if t.Secret != "" && t.Weak() {
			e.Console.Warn("A token is short enough to be guessed; use 16 or more random characters")
		}
	}
	return own, agents, errors.Join(waitErr, err)
}

func (e Enrolment) accept(w join.Welcome, name, through string) (err error) {
	dir := e.Config.DataDir
	if !e.Config.IsServer() {
		err = fsutil.Save(dir.Membership(), w.Membership)
	} else if err = etcd.Discard(dir); err == nil { // what an unfinished bootstrap left
		err = datastore.Commit(dir, *w.Record, *w.Roster, e.Key.ID())
	}
	if err == nil {
		e.Console.Done("Joined cluster %s as the %s %s, through %s", w.Membership.Trust.ID(), e.Config.Role, name, through)
	}
	return err
}

func (e Enrolment) create(ctx context.Context, name string, t, agentToken token.Token) error {
	c := e.Config
	e.Conditions.Raise(health.Joining, "", "creating a cluster")
	e.stated.Frontend = e.stated.Frontend.ForNewCluster(time.Now())
	created, err := e.Bootstrap(ctx, datastore.Bootstrapper{
		Dir: c.DataDir, Self: cluster.Applicant{Key: e.Key.PublicKey(), Name: name, Role: c.Role},
		Build: version.This(), Stated: e.stated, DefaultServices: c.DefaultServices, Token: t, AgentSecret: agentToken.Secret,
		Check: func() error { return e.checkNewCluster(ctx, t) },
	})
	if err != nil {
		return err
	}
	record, err := fsutil.Load[cluster.Record](c.DataDir.Record())
	if created {
		e.Console.Done("Created cluster %s as the server %s", record.ID(), name)
	} else {
		e.Console.Done("Joined cluster %s as the server %s, through the datastore", record.ID(), name)
	}
	return err
}

// checkNewCluster returns why this server may not create a cluster. It ends the node if none could work on this host
// with these settings.
func (e Enrolment) checkNewCluster(ctx context.Context, t token.Token) error {
	if err := held(e.Config.DataDir, t); err != nil {
		return err
	}
	host, err := netmon.Await(ctx)
	if err != nil {
		return err
	}
	if err := preflight.CheckNewCluster(e.Config, host); err != nil {
		e.Fail(err)
		return err
	}
	return nil
}

// ServerSecret returns the server token that was given, or else the one on this disk.
func ServerSecret(c config.Config) (string, error) {
	t, err := readToken(c.Token)
	record, _ := fsutil.Load[cluster.Record](c.DataDir.Record())
	if secret := cmp.Or(t.Secret, record.ServerSecret); err != nil || secret != "" {
		return secret, err
	}
	return "", fault.Usagef("a snapshot opens only with its cluster's server token").Remedy("give --token or --token-file")
}

// AgentSecret returns the agent token that a joined server was given, or nothing.
func AgentSecret(c config.Config) (string, error) {
	t, err := readToken(c.AgentToken)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return t.Secret, err
}
