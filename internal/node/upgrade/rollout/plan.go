package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/node/upgrade/program"
)

// Sorted returns the targets with the servers first, and otherwise by name.
func Sorted(targets []Target) []Target {
	return slices.SortedFunc(slices.Values(targets), func(a, b Target) int {
		return cmp.Or(cmp.Compare(b.Role, a.Role), cmp.Compare(a.Name, b.Name)) // "server" is after "agent"
	})
}

// Architectures returns the files that some target can use, or why they will not do. It needs no build to be run.
func Architectures(files []program.File, targets []Target, seen Sights) (used []program.File, _ error) {
	var given, faults []string
	for _, f := range files {
		if slices.Contains(given, f.Arch) {
			return nil, fault.Errorf("two of the files are for %s", f.Arch).Remedy("give one for each architecture")
		}
		given = append(given, f.Arch)
	}
	needed := map[string]bool{}
	for _, t := range targets {
		s := seen[t.ID]
		arch := cmp.Or(s.Arch, t.Arch)
		if !t.Open() || s.Refusal != "" {
			continue
		}
		if arch != "" && !slices.Contains(given, arch) {
			faults = append(faults, t.Name+" is "+arch)
		}
		needed[arch] = true
	}
	if faults != nil {
		return nil, fault.Errorf("the binary is for %s, but %s", strings.Join(given, " and "), strings.Join(faults, ", ")).
			Remedy("give one file for each architecture in the cluster")
	}
	return slices.DeleteFunc(slices.Clone(files), func(f program.File) bool { return !needed[f.Arch] && !needed[""] }), nil
}

// Plan returns the rollout of an order, or every reason not to begin it.
func Plan(order Order, targets []Target, seen Sights) (Rollout, error) {
	r := Rollout{Order: order, Targets: Sorted(targets)}
	var faults []error
	for i, t := range r.Targets {
		s := seen[t.ID]
		if s.answers() {
			t.From = s.Build.Build
		}
		if !t.Open() {
			continue
		}
		r.Targets[i] = r.settle(t, s)
		if s.Refusal != "" || r.Targets[i].State == Current {
			continue
		}
		from := program.Description{Build: t.From}
		if s.answers() {
			from = s.Build
		}
		if err := r.suits(t, from); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", t.Name, err))
		}
		if s.NoRoom != "" {
			faults = append(faults, fault.Errorf("%s: %s", t.Name, s.NoRoom).Remedy("free some of that disk, or give the node disable-upgrade"))
		}
	}
	if faults == nil {
		faults = r.skews()
	}
	return r, errors.Join(faults...)
}

// suits returns why a node cannot go from a build to the order's.
func (r Rollout) suits(t Target, from program.Description) error {
	if err := r.Build.Opens(from); err != nil {
		return err
	}
	if t.isServer() {
		return r.Build.Follows(from.Build)
	}
	return nil
}

// skews finds the nodes that would lose their links, half-way or because they stay behind.
func (r Rollout) skews() (faults []error) {
	moves := func(server bool) bool {
		return slices.ContainsFunc(r.Targets, func(t Target) bool { return t.Open() && t.isServer() == server })
	}
	serversMove, agentsMove := moves(true), moves(false)
	for _, t := range r.Targets {
		var err error
		if serversMove {
			err = r.Build.Serves(t.From, t.isServer())
		}
		if err == nil && agentsMove && t.isServer() && !t.Open() {
			err = t.From.Serves(r.Build.Build, false)
		}
		if err != nil {
			faults = append(faults, fault.Errorf("%s: %w", t.Name, err).Remedy("upgrade that node first"))
		}
	}
	return faults
}
