// Package apihooks is what rove adds to the API server's process: where its connections come from, and
// whom it turns away.
package apihooks

import (
	"net"

	"github.com/spf13/pflag"

	"rove/internal/mesh/portmux"
)

// The flags that carry Hooks to the API server.
const (
	HandoffFlag = "rove-handoff-socket"
	MembersFlag = "rove-members-file"
	LoadFlag    = "rove-only-load-files"
)

// Hooks are the paths by which rove and the API server meet.
type Hooks struct {
	handoff, hosts string
	members        memberFile
	callers        callers
}

// AddFlags declares the flags.
func (h *Hooks) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&h.handoff, HandoffFlag, "", "where rove hands over connections")
	flags.StringVar(&h.hosts, HostsFlag, "", "the file to take for /etc/hosts")
	flags.StringVar(&h.members.path, MembersFlag, "", "the file that lists the groups of the cluster's nodes and grants")
}

// Listen returns the API server's listener.
func (h *Hooks) Listen(public *net.TCPAddr) (net.Listener, error) {
	listener, err := portmux.Listen(h.handoff, public)
	return callerListener{listener, &h.callers}, err
}
