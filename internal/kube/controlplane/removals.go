package controlplane

import (
	"context"
	"sync"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/kube/apihooks"
	"rove/internal/mesh/addrbook"
)

// Removals bars removed nodes from links and from the API, and revoked certificates from the API.
type Removals struct {
	Roster observe.Reader[cluster.Roster]
	Book   *addrbook.Book
	// File is the one that the API server follows.
	File string

	// writing keeps an older roster from landing on a newer one.
	writing sync.Mutex
}

// Run follows the roster until ctx ends.
func (r *Removals) Run(ctx context.Context, report func(error)) {
	observe.Loop{Inputs: []observe.Source{r.Roster, r.Book}, Step: r.Apply, Report: report}.Run(ctx)
}

// Apply bars those that are known now.
func (r *Removals) Apply(context.Context) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	roster := r.Roster.Get()
	r.Book.SetRoster(roster)
	return apihooks.WriteMembers(r.File, roster, r.Book)
}
