package nft

import (
	"context"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/observe"
)

// Changes notifies when a table, a chain or a rule is added, changed or deleted, but for those in the tables whose
// names are ignored. It follows the kernel's events from now until ctx ends.
func Changes(ctx context.Context, ignored func(table string) bool) observe.Source {
	changed := &observe.Signal{}
	subscribe := func() (*netlink.Conn, error) {
		defer changed.Notify() // events may have been lost
		return dialEvents()
	}
	listen(ctx, subscribe, func(m netlink.Message) {
		if slices.Contains(ruleEvents, m.Header.Type) && !ignored(tableOf(m).name) {
			changed.Notify()
		}
	})
	return changed
}

// ruleEvents all name their table in the same attribute.
var ruleEvents = []netlink.HeaderType{
	messageType(unix.NFT_MSG_NEWTABLE), messageType(unix.NFT_MSG_DELTABLE),
	messageType(unix.NFT_MSG_NEWCHAIN), messageType(unix.NFT_MSG_DELCHAIN),
	messageType(unix.NFT_MSG_NEWRULE), messageType(unix.NFT_MSG_DELRULE),
}
