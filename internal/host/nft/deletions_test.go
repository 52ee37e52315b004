package nft

import (
	"strings"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

func inet(names ...string) tableSet {
	tables := tableSet{}
	for _, name := range names {
		tables[tableID{unix.NFPROTO_INET, name}] = true
	}
	return tables
}

// tell gives w events: +name and -name for a table, and ; for the end of a transaction.
func tell(t *testing.T, w *watcher, events string) {
	t.Helper()
	kinds := map[byte]int{'+': unix.NFT_MSG_NEWTABLE, '-': unix.NFT_MSG_DELTABLE, ';': unix.NFT_MSG_NEWGEN}
	for _, event := range strings.Fields(events) {
		name, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.NFTA_TABLE_NAME, Data: []byte(event[1:] + "\x00")}})
		if err != nil {
			t.Fatal(err)
		}
		w.hear(netlink.Message{Header: netlink.Header{Type: messageType(kinds[event[0]])}, Data: append([]byte{unix.NFPROTO_INET, 0, 0, 0}, name...)})
	}
}

func TestWhichDeletionsCount(t *testing.T) {
	for _, row := range []struct {
		what, names, events string
		want                int
	}{
		{"a flush", "rove", "-filter -rove ;", 1},
		{"a flush, for any table", "", "-filter -rove ;", 1},
		{"two flushes", "rove", "-rove ; +rove -rove +rove ; -rove ;", 2},
		{"a flush that has not ended", "rove", "-rove", 0},
		{"another table", "rove", "-filter ;", 0},
		{"Apply", "", "-rove +rove ;", 0},
		{"Apply of a table that is to stay absent", "", "+rove-policy -rove-policy ;", 0},
		{"the reload of a saved ruleset", "rove", "-filter -rove +filter +rove ;", 1},
		{"a firewall's replacing its table", "", "-filter +filter ;", 1},
	} {
		w := &watcher{names: strings.Fields(row.names)}
		w.resume(inet("filter", "rove"))
		tell(t, w, row.events)
		if got := w.count.Get(); got != row.want {
			t.Errorf("%s: counted %d, want %d", row.what, got, row.want)
		}
	}
}

func TestLostEventsAreMadeUpFor(t *testing.T) {
	for _, row := range []struct {
		what, heard string
		present     tableSet
		want        int
	}{
		{"nothing", "+rove ;", inet("rove"), 0},
		{"a large Apply", "+rove ; -rove", inet("rove"), 0},
		{"a flush", "+rove ;", inet(), 1},
		{"the end of a flush", "+rove ; -rove", inet(), 1},
		{"nothing, after a flush that was counted", "+rove ; -rove ;", inet(), 1},
	} {
		w := &watcher{names: []string{"rove"}}
		w.resume(inet())
		tell(t, w, row.heard)
		w.resume(row.present)
		if got := w.count.Get(); got != row.want {
			t.Errorf("%s was lost: counted %d, want %d", row.what, got, row.want)
		}
	}
}

func FuzzTableOf(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x09\x00\x01\x00rove\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if id := tableOf(netlink.Message{Data: data}); !strings.Contains(string(data), id.name) {
			t.Errorf("%q is not in %q", id.name, data)
		}
	})
}
