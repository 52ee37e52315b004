package recovery

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rove/internal/base/clock"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/node/console"
	"rove/internal/store/etcd"
	"rove/internal/store/restore"
)

func describeSnapshot(out *console.Console, s restore.Snapshot) {
	out.Say("The snapshot is whole: %d objects of cluster %s, from %s.", s.Entries, s.Header.Cluster, s.Header.Created.Local().Format(time.RFC3339))
}

func describePlan(out *console.Console, c config.Config, in restore.Intent, plan restore.Plan) {
	store, _ := c.Datastore()
	say := func(format string, args ...any) { out.Say("  - "+format, args...) }
	if in.Isolated {
		out.Say("An isolated restore:")
		say("makes %s the only node of a new cluster, with those objects in %s", in.Name, store)
		say("gives that its own CAs and tokens, so that no node of cluster %s follows it", plan.Record.CopyOf)
		say("runs the same workloads, which can reach whatever their Secrets open; start with --disable-agent to run none")
		return
	}
	out.Say("A restore:")
	say("makes %s the only server, with those objects in %s; whatever has changed since is undone", in.Name, store)
	say("is followed by the agents that it can reach")
	if len(plan.Replaced) > 0 {
		say("shuts out the servers %s, and any that joined later", strings.Join(plan.Replaced, ", "))
	}
	if etcd.HasData(c.DataDir) {
		say("sets the data in %s aside", c.DataDir.Etcd())
	}
	if store.Kind != dsn.Embedded {
		say("replaces what that datastore holds of this cluster, after saving a snapshot of it; the datastore has not been checked yet")
	}
	if revived := validTokens(plan.Roster.JoinTokens); revived != "" {
		say("brings back the join tokens %s, unless they are known to have been deleted", revived)
	}
}

func warnAlive(out *console.Console, found findings) {
	var servers []string
	for _, name := range slices.Sorted(maps.Keys(found.servers)) {
		servers = append(servers, fmt.Sprintf("%s at %s", name, found.servers[name]))
	}
	if servers != nil {
		out.Warn("The cluster is alive: it has running servers, which a restore shuts out: %s", strings.Join(servers, ", "))
	}
}

func describeOutcome(out *console.Console, c config.Config, in restore.Intent, done restore.Outcome) {
	if done.SetAside != "" {
		out.Done("The former data is set aside in %s; rove snapshot save --from opens it", done.SetAside)
	}
	out.Done("The server token, with fingerprint %s, is in %s", token.Fingerprint(done.Record.ServerSecret), c.DataDir.ServerToken())
	if deleted := validTokens(done.Deleted); deleted != "" {
		out.Done("These join tokens were deleted after the snapshot, and stay so: %s", deleted)
	}
	if revived := validTokens(done.Roster.JoinTokens); revived != "" {
		out.Warn("These join tokens admit agents, even if they were deleted after the snapshot: %s; rove token delete ID ends one", revived)
	}
	if in.Isolated {
		out.Say("\nStart it with rove server, and without the --token and --server of cluster %s.", done.Record.CopyOf)
		return
	}
	describeAccess(out, done.Roster)
	out.Say("\nStart it as usual. On each other server, run rove reset --identity and join again.")
}

func describeAccess(out *console.Console, r cluster.Roster) {
	if len(r.Grants) > 0 {
		out.Warn("Kubeconfigs from rove kubeconfig and rove access grant are suspended, since one may have been revoked after the snapshot; " +
			"once this server runs, revoke those in rove access list that should stay out, and then run rove access resume --all")
	}
	if r.AdminGeneration > 0 {
		out.Done("Copies of a server's own kubeconfig are revoked")
	} else {
		out.Say("Copies of a server's own kubeconfig work. If rove access revoke --shared was run after the snapshot, run it again.")
	}
}

// validTokens names those that have not expired.
func validTokens(tokens []cluster.JoinToken) string {
	var names []string
	for _, t := range tokens {
		switch {
		case t.Expired(clock.Now()):
		case t.Description == "":
			names = append(names, t.ID())
		default:
			names = append(names, fmt.Sprintf("%s (%s)", t.ID(), t.Description))
		}
	}
	return strings.Join(names, ", ")
}
