// Package enrol takes a node from whatever its disk holds to being a member of a cluster.
package enrol

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/host/payload"
	"rove/internal/store/etcd"
)

const leave = "to start afresh as a new node, run rove reset --identity"

// Joined reports whether the disk belongs to a cluster.
func Joined(dir datadir.Dir) bool {
	return fsutil.Exists(dir.Record()) || fsutil.Exists(dir.Membership())
}

// Check returns why this disk cannot run with these settings. It changes nothing. CheckPin has the rest.
func Check(c config.Config) error {
	dir := c.DataDir
	switch {
	case fsutil.Exists(dir.Resetting()):
		return fault.Errorf("a reset of this node's identity was begun and not finished").Remedy("run rove reset --identity again")
	case fsutil.Exists(dir.Restoring()) && c.IsServer():
		return nil // which disk this is depends on how that restore ended
	case fsutil.Exists(dir.ResetMarker()) && !c.ClusterReset:
		return fault.Errorf("a cluster reset was begun here and not finished").Remedy("run rove server --cluster-reset again")
	case c.ClusterReset && !fsutil.Exists(dir.Record()):
		return fault.Usagef("%s is not a server's data directory, so there is no cluster to reset", dir).Remedy("check --data-dir")
	case !Joined(dir):
		return checkNew(c)
	}
	return CheckJoined(c)
}

// CheckJoined returns why the member that this disk is, if any, cannot run with these settings.
func CheckJoined(c config.Config) error {
	membership, err := fsutil.Load[cluster.Membership](c.DataDir.Membership())
	if err != nil {
		return nil //nolint:nilerr // a server makes it again, and an agent says what is wrong when it needs it
	}
	claim, err := membership.MembershipCert.Open(membership.Trust.CA)
	if err != nil {
		return nil //nolint:nilerr // likewise
	}
	return checkJoined(c, claim.Member, membership.Trust)
}

func checkNew(c config.Config) error {
	if _, err := readToken(c.Token); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := cmp.Or(checkStillNew(c.DataDir), CheckPrograms(c.DataDir)); err != nil {
		return err
	}
	store, _ := c.Datastore()
	switch {
	case !c.IsServer() && len(c.Servers) == 0 && !c.Token.IsSet():
		return fault.Usagef("an agent needs a token to join").Remedy("give --token, and --server https://HOST:6443 unless a server is on this LAN; rove token create on a server prints the whole command")
	case len(c.Servers) > 0 && !c.Token.IsSet():
		return fault.Usagef("joining needs a token").Remedy("give --token or --token-file; it is in server/token in a server's data directory")
	case store.Shared() && !c.Token.IsSet():
		return fault.Usagef("servers that share a datastore need a token: it is the key to what they keep there").
			Remedy("give each the same --token or --token-file")
	}
	return nil
}

// checkStillNew keeps a join, or a new cluster, from replacing what the disk holds. That may have come, with a mount or
// from a backup, while the node was waiting.
func checkStillNew(dir datadir.Dir) error {
	if Joined(dir) {
		return fault.Errorf("a member's files have appeared in %s while this node was starting as a new one", dir).Remedy("start rove again")
	}
	if etcd.HasData(dir) && !fsutil.Exists(dir.PendingRecord()) {
		return fault.Errorf("%s holds a cluster's data, but its keys, %s, are gone", dir.Etcd(), dir.Record()).
			Remedy("copy that file from another server of the cluster, or from a backup; %s", leave)
	}
	return nil
}

// CheckPrograms refuses a new directory whose bin has a program by the name of one that rove unpacks.
func CheckPrograms(dir datadir.Dir) error {
	// Package programs' executables are left out: those can only be rove's, and an older build's uninstall leaves them.
	for _, name := range append([]string{payload.Crictl, payload.WireGuard}, payload.ForPods...) {
		if path := filepath.Join(dir.Bin(), name); dir.IsNew() && fsutil.Exists(path) {
			return datadir.Occupied(path)
		}
	}
	return nil
}

func checkJoined(c config.Config, member cluster.Member, trust cluster.Trust) error {
	// A node that has joined needs no token, so one that cannot be read is no fault.
	if t, err := readToken(c.Token); err == nil && t.Pin != "" && t.Pin != trust.CA.Digest() {
		return fault.Errorf("%s belongs to another cluster, %s; the token is for cluster %s", c.DataDir, trust.ID(), cluster.IDOf(t.Pin)).
			Remedy("check --token and --data-dir; %s", leave)
	}
	if err := cluster.CheckKey(trust.CA, c.CAKeyHashes); err != nil {
		return err
	}
	// A crash may have left a promoted server with the membership certificate of an agent.
	if member.Role != c.Role && (!c.IsServer() || !config.Promoted(c.DataDir)) {
		return fault.Usagef("%s belongs to the %s %s", c.DataDir, member.Role, member.Name).Remedy("run rove %s; %s", member.Role, leave)
	}
	if c.NodeName != "" && !isNamed(member, c) {
		return fault.Usagef("node-name is %s, but this node joined as %s, and a name is kept", c.NodeName, member.Name).Remedy("leave the setting out; %s", leave)
	}
	if err := trust.Settings.Allows(c.Cluster); err != nil {
		return fault.Usagef("%w", err)
	}
	return nil
}

// isNamed allows for the ID in a name being that of a former key, since a restore changes the key.
func isNamed(member cluster.Member, c config.Config) bool {
	want := nameOf(c.NodeName, c.WithNodeID, member.ID())
	return len(member.Name) == len(want) && strings.HasPrefix(member.Name, nameOf(c.NodeName, c.WithNodeID, ""))
}

// readToken returns the zero token for a setting that is not given, and fs.ErrNotExist for a file that is
// missing or still empty.
func readToken(secret config.Secret) (token.Token, error) {
	text, err := secret.Reveal()
	if err == nil && text == "" && secret.IsSet() {
		err = fmt.Errorf("the file is empty: %w", fs.ErrNotExist)
	}
	if err != nil || text == "" {
		return token.Token{}, err
	}
	t, err := token.Parse(text)
	if err != nil {
		return t, fault.Usagef("%w", err).Remedy("copy the whole line again")
	}
	return t, nil
}
