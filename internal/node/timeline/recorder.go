package timeline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/report"
)

// NoLeader is what Leader returns while etcd answers, and has none. It is no node's name.
const NoLeader = "(none)"

const (
	// lookEvery is how often paths and the leader are asked for. Neither announces a change.
	lookEvery = 2 * time.Second
	// startGrace is how long a node's links may take after its start.
	startGrace = 20 * time.Second
)

// Recorder notes the changes that a member sees.
type Recorder struct {
	Log        Log
	Mesh       *mesh.Mesh
	Conditions *health.Conditions
	// Boot tells one boot of the machine from another.
	Boot string
	// Uptime is how long rove has run already. Its start is told ahead of what peers have seen of it since.
	Uptime time.Duration
	// Paths is nil on a node that runs no pods.
	Paths func(context.Context) map[identity.ID]report.Path
	// Roster is nil on an agent, and Leader too without embedded etcd. That returns a name, NoLeader, or nothing.
	Roster observe.Reader[cluster.Roster]
	Leader func(context.Context) string
	// Earlier are the members from before this start. A first run keeps quiet about them.
	Earlier []cluster.Entry

	began, looked time.Time
	paths         map[identity.ID]report.Path
	leader        string
	everLinked    map[identity.ID]bool
}

// memory is what a recorder knows of the last run of rove.
type memory struct {
	Cluster cluster.ID `json:"cluster"`
	Boot    string     `json:"boot"`
	// Running stays true if that did not stop in order.
	Running bool            `json:"running"`
	Facts   map[string]told `json:"facts"`
}

// ThisBoot names this boot of the machine. In a container the kernel's name is not enough, so it adds when the first process started.
func ThisBoot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	const startField = 19 // counted from after the name; see proc_pid_stat(5)
	stat, _ := os.ReadFile("/proc/1/stat")
	fields := strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
	if len(fields) <= startField {
		return strings.TrimSpace(string(id))
	}
	return strings.TrimSpace(string(id)) + " " + fields[startField]
}

// Run records until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	r.began = time.Now()
	r.everLinked = map[identity.ID]bool{}
	own := r.Mesh.Book.Own()
	last, _ := fsutil.Load[memory](r.memoryFile()) // without it, only a few changes go untold
	if last.Cluster != r.Mesh.Book.Cluster() {
		last = memory{}
	}
	start := last.start(own.Name, r.Boot)
	start.Time = start.Time.Add(-r.Uptime)
	r.Log.Add(start)
	t := newTracker(last.Facts)
	if last.Facts == nil {
		r.takeEarlierMembers(t)
	}
	var saved memory
	save := func(running bool) {
		now := memory{r.Mesh.Book.Cluster(), r.Boot, running, t.memory()}
		if !reflect.DeepEqual(now, saved) && fsutil.Save(r.memoryFile(), now) == nil {
			saved = now
		}
	}
	inputs := []observe.Source{r.Mesh, r.Mesh.Book, r.Conditions}
	if r.Roster != nil {
		inputs = append(inputs, r.Roster)
	}
	observe.Loop{Inputs: inputs, Every: lookEvery, Step: func(ctx context.Context) error {
		s := r.look(ctx)
		if ctx.Err() != nil {
			return ctx.Err() // links end as rove stops, which is no outage
		}
		r.Log.Add(t.see(clock.Now(), s.facts())...)
		save(true)
		observe.Sleep(ctx, 50*time.Millisecond+time.Duration(len(s.peers))*5*time.Millisecond) // gossip comes in bursts
		return nil
	}}.Run(ctx)
	r.Log.Note(report.Restart, own.Name, "rove stopped on "+own.Name)
	save(false)
}

func (r *Recorder) memoryFile() string { return filepath.Join(r.Log.Dir, memoryFile) }

func (r *Recorder) takeEarlierMembers(t *tracker) {
	var facts []fact
	for _, entry := range r.Earlier {
		facts = append(facts, memberFact(entry))
	}
	t.see(clock.Now(), facts)
}

// start says how the last run ended.
func (m memory) start(name, boot string) report.Event {
	e := report.Event{Time: clock.Now(), Kind: report.Restart, Subject: name, Trouble: m.Running}
	e.Message = fmt.Sprintf("rove %s started on %s", version.Rove, name)
	switch rebooted := m.Boot != "" && m.Boot != boot; {
	case rebooted && m.Running:
		e.Message += ", after a reboot with no shutdown, as by a power cut"
	case rebooted:
		e.Message += ", after a reboot"
	case m.Running:
		e.Message += ", after it crashed or was killed"
	}
	return e
}

func (r *Recorder) look(ctx context.Context) scene {
	if time.Since(r.looked) >= lookEvery {
		r.poll(ctx)
	}
	book := r.Mesh.Book
	s := scene{self: describe(book.Own()), epoch: book.Epoch(), leader: r.leader, conditions: r.Conditions.List()}
	if r.Roster != nil {
		s.roster = r.Roster.Get().Entries
	}
	linked := map[identity.ID]bool{}
	for _, l := range r.Mesh.Links() {
		linked[l.ID] = true
	}
	present := map[identity.ID]bool{}
	for _, entry := range r.Mesh.Present() {
		present[entry.ID()] = true
	}
	awaited := time.Since(r.began) < startGrace
	for _, p := range book.Peers() {
		peer := describe(p.Entry)
		peer.linked = linked[peer.id]
		if awaited && peer.linked {
			r.everLinked[peer.id] = true
		}
		peer.awaited = awaited && !r.everLinked[peer.id]
		if path, has := r.paths[peer.id]; has && present[peer.id] {
			peer.path = path.String()
		}
		s.peers = append(s.peers, peer)
	}
	return s
}

func (r *Recorder) poll(ctx context.Context) {
	r.looked = time.Now()
	if r.Paths != nil {
		r.paths = r.Paths(ctx)
	}
	if r.Leader != nil {
		r.leader = r.Leader(ctx)
	}
}

func describe(e addrbook.Entry) node {
	n := node{id: e.ID(), name: e.Name, server: e.IsServer(), version: e.Build.Rove}
	// The node-local address stands in while there is no network, which is no move.
	if !wellknown.IsNodeLocal(e.Address) {
		n.address = e.Address
	}
	return n
}
