package cluster

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"rove/internal/cluster/identity"
)

// Roster binds each name to one key. Its methods return a changed copy and leave the original alone.
type Roster struct {
	Entries []Entry `json:"entries"`
	// Removed has the latest removals, the oldest first. The cluster state has them all: see Compacted.
	Removed []identity.ID `json:"removed,omitempty"`
	// RemovedNumbers has the number of each of those that had one.
	RemovedNumbers map[identity.ID]Number `json:"removedNumbers,omitempty"`
	LastSeat       uint16                 `json:"lastSeat"`
	// TLSNames is the union of every server's tls-san. It outlasts the server that gave a name.
	TLSNames   []string    `json:"tlsNames,omitempty"`
	JoinTokens []JoinToken `json:"tickets,omitempty"`
	Grants     []Grant     `json:"grants,omitempty"`
	// AdminGeneration rises when the shared administrator's certificates are revoked.
	AdminGeneration uint64 `json:"adminGeneration,omitempty"`

	unknown unknownFields
}

// Entry is a member, and how far it has come.
type Entry struct {
	Member
	// Registered means that its Node object was made. If that is then missing, someone deleted it.
	Registered bool `json:"registered,omitempty"`
	// Leaving marks a server that is to go. It stays until etcd has let go of it, which may need its vote.
	Leaving bool `json:"leaving,omitempty"`
	// Challenged marks a server whose name a newcomer wants. One that is alive clears it.
	Challenged bool `json:"challenged,omitempty"`
	// Kubernetes is the version with which a server enrolled in the datastore. Its node info, once there, is newer.
	Kubernetes string `json:"kubernetes,omitempty"`

	unknown unknownFields
}

// Applicant is a node that has proved a token.
type Applicant struct {
	Key  identity.PublicKey
	Name string
	Role Role
	// Number is the one that it gets, if it is new.
	Number Number
}

// ByID finds a member.
func (r Roster) ByID(id identity.ID) (Entry, bool) {
	return r.find(func(e Entry) bool { return e.ID() == id })
}

// ByName finds a member.
func (r Roster) ByName(name string) (Entry, bool) {
	return r.find(func(e Entry) bool { return e.Name == name })
}

func (r Roster) find(match func(Entry) bool) (Entry, bool) {
	if i := slices.IndexFunc(r.Entries, match); i >= 0 {
		return r.Entries[i], true
	}
	return Entry{}, false
}

// Servers returns the servers in the order of joining.
func (r Roster) Servers() []Entry {
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return !e.IsServer() })
}

// Admit adds the applicant, with a seat and a pod range. Asking again changes nothing, so a node that
// died before it heard the answer can simply do so.
func (r Roster) Admit(a Applicant, settings Settings) (Roster, error) {
	if slices.Contains(r.Removed, a.Key.ID()) {
		return r, Refuse(Removed, "this node was removed from the cluster")
	}
	if known, ok := r.ByID(a.Key.ID()); ok {
		if known.Name != a.Name || known.Role != a.Role {
			return r, Refuse(BadName, "this node is already a member, as the %s %s", known.Role, known.Name)
		}
		return r, nil
	}
	if err := CheckName(a.Name); err != nil {
		return r, err
	}
	if holder, taken := r.ByName(a.Name); taken {
		return r, Refuse(NameTaken, "the name %s is taken by another %s (%s)", a.Name, holder.Role, holder.ID().Short()).About(a.Name)
	}
	if a.Role == Agent && r.namesAPI(a.Name, settings) {
		return r, Refuse(BadName, "%s is a name of the API or of a Service, which an agent with that name could pose as", a.Name)
	}
	member := Member{Key: a.Key, Name: a.Name, Role: a.Role, Number: a.Number}
	for _, all := range settings.PodRanges {
		share, ok := r.freeRange(all, settings.nodeBitsIn(all))
		if !ok {
			return r, Refuse(NoPodRange, "no pod range is left: cluster-cidr %s has a /%d for each of %d nodes", all, settings.nodeBitsIn(all), len(r.Entries))
		}
		member.PodRanges = append(member.PodRanges, share)
	}
	if member.IsServer() {
		if r.LastSeat == math.MaxUint16 {
			return r, Refuse(Conflict, "this cluster has given out all %d of its seats for servers", r.LastSeat)
		}
		r.LastSeat++
		member.Seat = r.LastSeat
	}
	r.Entries = append(slices.Clone(r.Entries), Entry{Member: member})
	return r, nil
}

// CheckName reports why name cannot be a node's.
func CheckName(name string) error {
	if _, err := netip.ParseAddr(name); err == nil {
		return Refuse(BadName, "%s is an address, which may change, and a node's name may not", name)
	}
	// The name is also the value of the kubernetes.io/hostname label, hence the second limit.
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		return Refuse(BadName, "%q is not a valid node name: use at most 63 lower-case letters, digits, dashes and dots", name)
	}
	return nil
}

// APINames are the names that every server answers to.
func (r Roster) APINames(settings Settings) []string {
	return append([]string{
		"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + settings.Domain,
	}, r.TLSNames...)
}

func (r Roster) namesAPI(name string, settings Settings) bool {
	return slices.Contains(r.APINames(settings), name) || strings.HasSuffix(name, ".svc") || strings.HasSuffix(name, "."+settings.Domain)
}

// Remove frees a member's name and pod range, and bars its key.
func (r Roster) Remove(id identity.ID) Roster {
	gone, _ := r.ByID(id)
	r.Entries = slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return slices.Equal(e.Key, gone.Key) })
	if slices.Contains(r.Removed, id) {
		return r
	}
	r.Removed = append(slices.Clone(r.Removed), id)
	if _, shared := r.find(func(e Entry) bool { return e.Number == gone.Number }); gone.Number != 0 && !shared {
		numbers := map[identity.ID]Number{id: gone.Number}
		maps.Copy(numbers, r.RemovedNumbers)
		r.RemovedNumbers = numbers
	}
	return r
}

// Edit changes a member's entry, if it has one.
func (r Roster) Edit(id identity.ID, change func(*Entry)) Roster {
	r.Entries = slices.Clone(r.Entries)
	for i := range r.Entries {
		if r.Entries[i].ID() == id {
			change(&r.Entries[i])
		}
	}
	return r
}

// WithTLSNames adds names to the union.
func (r Roster) WithTLSNames(names []string) Roster {
	r.TLSNames = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.TLSNames, names))))
	return r
}

// Alone removes every server but one.
func (r Roster) Alone(survivor identity.ID) Roster {
	for _, server := range r.Servers() {
		if server.ID() != survivor {
			r = r.Remove(server.ID())
		}
	}
	return r.Edit(survivor, func(e *Entry) { e.Leaving = false })
}
