package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"rove/internal/base/fault"
)

// Grant is a kubeconfig that can be taken back. Its certificate counts only while the roster lists it.
type Grant struct {
	// ID is a digest of the certificate's key.
	ID string `json:"id"`
	// Name is the user's, as Kubernetes sees it.
	Name string `json:"name"`
	// Role is a ClusterRole, which holds in Namespace, or everywhere if that is empty.
	Role      string    `json:"role"`
	Namespace string    `json:"namespace,omitempty"`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires"`
	// Epoch is the only one in which it counts. A snapshot cannot know what was revoked after it.
	Epoch uint64 `json:"epoch"`

	unknown unknownFields
}

// The roles that rove itself gives a meaning.
const (
	AdminRole      = "cluster-admin"
	MonitoringRole = "system:monitoring"
)

// The shared administrator is the one in each server's own kubeconfig. All copies of that are alike, so they can only
// be revoked together.
const (
	SharedAdmin = "system:admin"
	Masters     = "system:masters"
)

const (
	grantPrefix      = "rove:grant:"
	generationPrefix = "rove:admin:"
	// maxGrants keeps the roster small.
	maxGrants = 1000
)

// GrantID returns the ID of the grant for a public key, which is given as in a certificate.
func GrantID(subjectPublicKeyInfo []byte) string {
	sum := sha256.Sum256(subjectPublicKeyInfo)
	return hex.EncodeToString(sum[:16])
}

// Group is the one that the grant's certificate carries, and that its role is bound to.
func (g Grant) Group() string { return grantPrefix + g.ID }

// Has reports whether the grant is for this role in the whole cluster.
func (g Grant) Has(role string) bool { return g.Role == role && g.Namespace == "" }

// userName has no colon, and so is none of Kubernetes's own users.
var userName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9@._+-]{0,63}$`)

// CheckUserName reports why a grant cannot have this name.
func CheckUserName(name string) error {
	if !userName.MatchString(name) {
		return fault.Usagef("%q cannot name a grant", name).Remedy("begin with a letter or digit, and use at most 64 of those and of @ . _ + -")
	}
	return nil
}

// Grant finds one by its name.
func (r Roster) Grant(name string) (Grant, bool) {
	if i := slices.IndexFunc(r.Grants, func(g Grant) bool { return g.Name == name }); i >= 0 {
		return r.Grants[i], true
	}
	return Grant{}, false
}

// WithGrant adds a grant. One that has expired goes only when its name or its place is needed, since a clock may be wrong.
func (r Roster) WithGrant(g Grant) (Roster, error) {
	if slices.ContainsFunc(r.Grants, func(other Grant) bool { return other.ID == g.ID }) {
		return r, nil
	}
	full := len(r.Grants) >= maxGrants
	next := r.WithoutGrants(func(old Grant) bool { return old.Expires.Before(g.Created) && (full || old.Name == g.Name) })
	if _, taken := next.Grant(g.Name); taken {
		return r, fault.Errorf("%s has a grant already", g.Name).Remedy("choose another name, or first run rove access revoke %s", g.Name)
	}
	if len(next.Grants) >= maxGrants {
		return r, fault.Errorf("the cluster has %d grants, and can hold no more", maxGrants).Remedy("revoke some; rove access list shows them")
	}
	next.Grants = append(next.Grants, g)
	return next, nil
}

// WithoutGrants revokes those that match.
func (r Roster) WithoutGrants(match func(Grant) bool) Roster {
	r.Grants = slices.DeleteFunc(slices.Clone(r.Grants), match)
	return r
}

// Resumed has the grants that match count in this epoch.
func (r Roster) Resumed(epoch uint64, match func(Grant) bool) Roster {
	r.Grants = slices.Clone(r.Grants)
	for i, g := range r.Grants {
		if match(g) {
			r.Grants[i].Epoch = epoch
		}
	}
	return r
}

// WithoutSharedAdmins revokes every certificate that the shared administrator has had. By the clock, the new generation
// is also above any that a restore has made the roster forget.
func (r Roster) WithoutSharedAdmins(now time.Time) Roster {
	r.AdminGeneration = max(r.AdminGeneration+1, uint64(max(now.Unix(), 0)))
	return r
}

// After returns r with the revocation that an earlier roster had. A server of a version without grants drops that.
func (r Roster) After(earlier Roster) Roster {
	r.AdminGeneration = max(r.AdminGeneration, earlier.AdminGeneration)
	return r
}

// SharedAdminGroups are those of the shared administrator's certificate, in a generation.
func SharedAdminGroups(generation uint64) []string {
	if generation == 0 {
		return []string{Masters}
	}
	return []string{Masters, fmt.Sprint(generationPrefix, generation)}
}

// Admitted says which people's certificates count.
type Admitted struct {
	grants     []string
	generation uint64
}

// Admitted returns those that count in an epoch.
func (r Roster) Admitted(epoch uint64) Admitted {
	a := Admitted{generation: r.AdminGeneration}
	for _, g := range r.Grants {
		if g.Epoch == epoch {
			a.grants = append(a.grants, g.Group())
		}
	}
	return a
}

// Groups is the form in which it is stored.
func (a Admitted) Groups() []string {
	return slices.Concat(a.grants, SharedAdminGroups(a.generation)[1:])
}

// AdmittedBy is the reverse of Groups. It passes over any other group.
func AdmittedBy(groups []string) (a Admitted) {
	for _, group := range groups {
		if strings.HasPrefix(group, grantPrefix) {
			a.grants = append(a.grants, group)
		} else if digits, is := strings.CutPrefix(group, generationPrefix); is {
			generation, _ := strconv.ParseUint(digits, 10, 64)
			a.generation = max(a.generation, generation)
		}
	}
	return a
}

// IsSharedAdmin reports whether a user is that.
func IsSharedAdmin(user string, groups []string) bool {
	return user == SharedAdmin && slices.Contains(groups, Masters)
}

// IsRevocable reports whether Judge can ever refuse a user.
func IsRevocable(user string, groups []string) bool {
	return IsSharedAdmin(user, groups) || len(AdmittedBy(groups).grants) > 0
}

// The reasons for which a certificate does not count.
var (
	ErrRevoked       = errors.New("this kubeconfig was revoked, or a restore has suspended it")
	ErrSharedRevoked = errors.New("this copy of a server's own kubeconfig was revoked")
)

// Judge returns why a user's certificate does not count. A later generation does, as from a server that heard of it first.
func (a Admitted) Judge(user string, groups []string) error {
	claimed := AdmittedBy(groups)
	if slices.ContainsFunc(claimed.grants, func(group string) bool { return !slices.Contains(a.grants, group) }) {
		return ErrRevoked
	}
	if IsSharedAdmin(user, groups) && claimed.generation < a.generation {
		return ErrSharedRevoked
	}
	return nil
}

type plainGrant Grant

// MarshalJSON implements json.Marshaler.
func (g Grant) MarshalJSON() ([]byte, error) { return encodeWith(plainGrant(g), g.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (g *Grant) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainGrant)(g), &g.unknown)
}
