package node

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"path"
	"slices"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/config/dsn"
	"rove/internal/kube/credentials"
	"rove/internal/mesh"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
)

// serveCommands answers rove's commands on the control socket.
func (n *node) serveCommands() error {
	wire.Handle(&n.commands, adminapi.GetStatus, func(ctx context.Context, _, _ wire.None) (adminapi.Status, error) {
		return n.status(ctx), nil
	})
	wire.Handle(&n.commands, adminapi.Hint, func(_ context.Context, _ wire.None, targets []string) (string, error) {
		if m := n.member.Load(); m != nil && len(targets) > 0 {
			return m.mesh.Hint(m.life, targets)
		}
		n.hints.Set(targets)
		return "", nil
	})
	onMember(n, adminapi.RotateCertificates, (*member).rotateCertificates)
	onMember(n, adminapi.Leave, (*member).leave)
	onServer(n, adminapi.GetKubeconfig, (*controlPlane).kubeconfig)
	onServer(n, adminapi.RemoveNode, (*controlPlane).removeNode)
	onServer(n, adminapi.CreateToken, (*controlPlane).createToken)
	onServer(n, adminapi.ListTokens, (*controlPlane).listTokens)
	onServer(n, adminapi.DeleteToken, (*controlPlane).deleteToken)
	onServer(n, adminapi.RotateToken, (*controlPlane).rotateToken)
	onServer(n, adminapi.SaveSnapshot, (*controlPlane).saveSnapshot)
	onServer(n, adminapi.ListSnapshots, (*controlPlane).listSnapshots)
	onServer(n, adminapi.PruneSnapshots, (*controlPlane).pruneSnapshots)
	onServer(n, adminapi.DeleteSnapshot, (*controlPlane).deleteSnapshot)
	n.commands.Timeout = time.Hour

	listener, err := wire.ListenUnix("unix", n.config.DataDir.ControlSocket())
	if err == nil {
		n.spawn(func(ctx context.Context) {
			wire.Serve(ctx, listener, func(conn net.Conn) { n.commands.Serve(ctx, wire.None{}, conn) })
		})
	}
	return err
}

func onMember[Request, Response any](n *node, method wire.Method[Request, Response], answer func(*member, context.Context, Request) (Response, error)) {
	wire.Handle(&n.commands, method, func(ctx context.Context, _ wire.None, request Request) (response Response, err error) {
		if m := n.member.Load(); m != nil {
			return answer(m, ctx, request)
		}
		return response, fault.Errorf("this %s has no cluster yet", n.config.Role).Remedy("rove status shows what it is waiting for")
	})
}

func onServer[Request, Response any](n *node, method wire.Method[Request, Response], answer func(*controlPlane, context.Context, Request) (Response, error)) {
	onMember(n, method, func(m *member, ctx context.Context, request Request) (response Response, err error) {
		if m.plane == nil {
			return response, fault.Errorf("this node is an agent").Remedy("run the command on a server")
		}
		return answer(m.plane, ctx, request)
	})
}

// leaveMethod asks a server to remove the caller.
const leaveMethod wire.Method[wire.None, wire.None] = "leave"

// leave starts this node's removal, and reports whether there is a cluster left to be removed from.
func (m *member) leave(ctx context.Context, _ wire.None) (leaving bool, err error) {
	if m.plane == nil {
		_, err = mesh.AskServer(ctx, m.mesh, leaveMethod, wire.None{})
		return true, err
	}
	if len(m.plane.docs.Roster.Get().Servers()) == 1 {
		return false, nil
	}
	_, err = m.plane.removeNode(ctx, m.spec.Member.Name)
	return true, err
}

func (p *controlPlane) kubeconfig(_ context.Context, target string) (k adminapi.Kubeconfig, err error) {
	if host, _, _ := net.SplitHostPort(target); target == "" {
		target, k.Lasts = credentials.LastingAddress(p.book.Own(), p.docs.Roster.Get().WithTLSNames(p.config.TLSNames).TLSNames)
	} else if k.Lasts = true; !slices.ContainsFunc(p.apiHosts(), func(name string) bool { matches, _ := path.Match(name, host); return matches }) {
		return k, fault.Errorf("the API's certificate is not for %s", host).Remedy("restart a server with --tls-san %s", host)
	}
	text, err := p.adminKubeconfig(target).Text()
	k.Text, k.Server = string(text), target
	return k, err
}

func (p *controlPlane) removeNode(ctx context.Context, name string) (wire.None, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	roster, err := p.docs.Roster.Fetch(ctx)
	if errors.Is(err, datastore.ErrSilent) && p.store.Kind == dsn.Embedded {
		err = fault.Errorf("etcd has no quorum, so nothing can be removed").
			Remedy("start more of its servers; if they are gone for good, stop rove here and run rove server --cluster-reset")
	}
	if err != nil {
		return wire.None{}, err
	}
	entry, listed := roster.ByName(name)
	if !listed {
		return wire.None{}, fault.Errorf("the cluster has no node %q", name).Remedy("rove status lists them")
	}
	if err := p.keeper.Dismiss(ctx, entry.ID()); err != nil || entry.ID() == p.self.Key.ID() {
		return wire.None{}, err // a server that removes itself does not live to see it done
	}
	if observe.Until(ctx, func() bool { return slices.Contains(p.docs.Roster.Get().Removed, entry.ID()) }, p.docs.Roster) != nil {
		return wire.None{}, fault.Errorf("%s is marked as leaving, but etcd has not let go of it yet", name).Remedy("it goes once that is safe; rove status shows the members")
	}
	return wire.None{}, nil
}

func (p *controlPlane) createToken(ctx context.Context, r adminapi.TokenRequest) (adminapi.NewToken, error) {
	secret, now := token.NewSecret(), clock.Plausible()
	joinToken := cluster.JoinToken{Key: token.Derive(secret), Description: r.Description}
	if r.TTL > 0 {
		joinToken.Expires = now.Add(r.TTL).UTC()
	}
	_, err := p.docs.Roster.Update(ctx, func(roster cluster.Roster) (cluster.Roster, error) { return roster.WithJoinToken(joinToken, now), nil })
	addr := append(slices.Clone(p.book.Own().Addresses), wellknown.Loopback)[0]
	return adminapi.NewToken{
		TokenEntry: describeJoinToken(joinToken),
		Token:      p.docs.Record.Get().Token(secret).Format(token.ForAgent),
		Server:     "https://" + netip.AddrPortFrom(addr, cmp.Or(p.config.AdvertisePort, p.config.APIPort)).String(),
	}, err
}

func (p *controlPlane) listTokens(ctx context.Context, _ wire.None) ([]adminapi.TokenEntry, error) {
	roster, err := p.docs.Roster.Fetch(ctx)
	entries := []adminapi.TokenEntry{}
	for _, joinToken := range roster.JoinTokens {
		entries = append(entries, describeJoinToken(joinToken))
	}
	return entries, err
}

func describeJoinToken(t cluster.JoinToken) adminapi.TokenEntry {
	return adminapi.TokenEntry{ID: t.ID(), Description: t.Description, Expires: t.Expires, Expired: t.Expired(clock.Now())}
}

func (p *controlPlane) deleteToken(ctx context.Context, id string) (wire.None, error) {
	_, err := p.docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		r, found := r.WithoutJoinToken(id)
		if !found {
			return r, fault.Errorf("there is no token with that ID").Remedy("rove token list shows the IDs")
		}
		return r, nil
	})
	return wire.None{}, err
}

// rotateToken changes only who can join and who can open the record, so no node notices.
func (p *controlPlane) rotateToken(ctx context.Context, given string) (r adminapi.Rotation, err error) {
	next, err := token.Parse(cmp.Or(given, token.NewSecret()))
	if err != nil {
		return r, err
	}
	record, err := p.docs.Record.Update(ctx, func(record cluster.Record) (cluster.Record, error) {
		if next.Secret == record.AgentSecret {
			return record, fault.Errorf("that is the agent token, whose holders could then join as servers").Remedy("choose another")
		}
		r.Old, record.ServerSecret = token.Fingerprint(record.ServerSecret), next.Secret
		return record, nil
	})
	if err != nil {
		return r, err
	}
	r.New, r.File = token.Fingerprint(next.Secret), p.config.DataDir.ServerToken()
	return r, datastore.WriteTokens(p.config.DataDir, record)
}
