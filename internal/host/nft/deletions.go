package nft

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/observe"
)

// ownPrefix starts the name of every Table.
const ownPrefix = "rove"

// Deletions counts the transactions that have deleted a table with one of these names, in any family, as
// "nft flush ruleset" does. With no names it counts those of any table. Table.Apply's replacing a table is not counted.
//
// It follows the kernel's events from now until ctx ends, and costs nothing while the rules do not change.
func Deletions(ctx context.Context, names ...string) observe.Reader[int] {
	w := &watcher{names: names}
	listen(ctx, w.subscribe, w.hear)
	return &w.count
}

// tableID tells a kernel's tables apart.
type tableID struct {
	family byte
	name   string
}

type tableSet map[tableID]bool

// watcher makes a count of the kernel's events.
type watcher struct {
	names []string
	count observe.Value[int]

	present tableSet
	// created and deleted are those of the transaction that is being read, and gone those that it has left deleted.
	created, deleted, gone tableSet
}

// subscribe returns a socket with the events from now on.
func (w *watcher) subscribe() (*netlink.Conn, error) {
	events, err := dialEvents()
	if err != nil {
		return nil, err
	}
	present, err := listTables()
	if err != nil {
		return nil, errors.Join(err, events.Close())
	}
	w.resume(present)
	return events, nil
}

// resume starts afresh from the tables that there are, and counts those that went unheard.
func (w *watcher) resume(present tableSet) {
	maps.DeleteFunc(w.present, func(id tableID, _ bool) bool { return present[id] })
	w.note(w.present)
	w.present = present
	w.begin()
}

func (w *watcher) hear(m netlink.Message) {
	switch m.Header.Type {
	case messageType(unix.NFT_MSG_NEWTABLE):
		id := tableOf(m)
		w.created[id] = true
		w.present[id] = true
		delete(w.gone, id)
	case messageType(unix.NFT_MSG_DELTABLE):
		// It stays among those present until the transaction ends, in case the end is lost.
		id := tableOf(m)
		w.deleted[id] = true
		w.gone[id] = true
	case messageType(unix.NFT_MSG_NEWGEN): // which ends each transaction
		w.commit()
	default:
	}
}

func (w *watcher) commit() {
	if !w.isApply() {
		w.note(w.deleted)
	}
	maps.DeleteFunc(w.present, func(id tableID, _ bool) bool { return w.gone[id] })
	w.begin()
}

func (w *watcher) begin() { w.created, w.deleted, w.gone = tableSet{}, tableSet{}, tableSet{} }

// isApply reports whether the transaction has the shape of Table.Apply's. One that reloads a saved ruleset also
// creates rove's tables again, but as they once were.
func (w *watcher) isApply() bool {
	for id := range w.deleted {
		return len(w.deleted) == 1 && strings.HasPrefix(id.name, ownPrefix) && w.created[id]
	}
	return false
}

func (w *watcher) note(deleted tableSet) {
	for id := range deleted {
		if len(w.names) == 0 || slices.Contains(w.names, id.name) {
			w.count.Set(w.count.Get() + 1)
			return
		}
	}
}

func listTables() (tableSet, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	messages, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: messageType(unix.NFT_MSG_GETTABLE), Flags: netlink.Request | netlink.Dump},
		Data:   make([]byte, familyHeader),
	})
	tables := tableSet{}
	for _, m := range messages {
		tables[tableOf(m)] = true
	}
	return tables, err
}

// familyHeader is the size of what comes before a message's attributes. Its first byte is the family.
const familyHeader = 4

func messageType(kind int) netlink.HeaderType {
	return netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | kind)
}

func tableOf(m netlink.Message) (id tableID) {
	if len(m.Data) < familyHeader {
		return id
	}
	id.family = m.Data[0]
	attributes, err := netlink.NewAttributeDecoder(m.Data[familyHeader:])
	for err == nil && attributes.Next() {
		if attributes.Type() == unix.NFTA_TABLE_NAME {
			id.name = attributes.String()
		}
	}
	return id
}
