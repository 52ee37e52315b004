// Package apihooks is what rove adds to the API server's process: where its connections come from, and
// whom it turns away.
package apihooks

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/portmux"
)

// The flags that carry Hooks to the API server.
const (
	HandoffFlag = "rove-handoff-socket"
	RemovedFlag = "rove-removed-file"
)

// Hooks are the paths by which rove and the API server meet.
type Hooks struct{ handoff, removed, hosts string }

// AddFlags declares the flags.
func (h *Hooks) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&h.handoff, HandoffFlag, "", "where rove hands over connections")
	flags.StringVar(&h.hosts, HostsFlag, "", "the file to take for /etc/hosts")
	flags.StringVar(&h.removed, RemovedFlag, "", "the file that lists the groups of removed nodes")
}

// Listen returns the API server's listener.
func (h *Hooks) Listen(public *net.TCPAddr) (net.Listener, error) {
	return portmux.Listen(h.handoff, public)
}

// Barred returns a function that knows the groups of removed nodes, and follows the file until ctx ends.
func (h *Hooks) Barred(ctx context.Context) (func(groups []string) bool, error) {
	var removed atomic.Pointer[[]string]
	load := func() error {
		text, err := os.ReadFile(h.removed)
		if err == nil {
			removed.Store(new(strings.Fields(string(text))))
		}
		return err
	}
	if err := load(); err != nil {
		return nil, err
	}
	go func() {
		for observe.Sleep(ctx, 500*time.Millisecond) {
			_ = load() // the list only grows, so the last one stays the best known
		}
	}()
	return func(groups []string) bool {
		return slices.ContainsFunc(groups, func(group string) bool {
			_, found := slices.BinarySearch(*removed.Load(), group)
			return found
		})
	}, nil
}

// WriteRemoved writes the file that Barred follows.
func WriteRemoved(path string, ids []identity.ID) error {
	var text []byte
	for _, id := range slices.Sorted(slices.Values(ids)) {
		text = append(text, cluster.Group(id)+"\n"...)
	}
	return fsutil.Write(path, text, fsutil.Private)
}
