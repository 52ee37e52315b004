package apihooks

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bookOf(t *testing.T, n clustertest.Node) *addrbook.Book {
	t.Helper()
	book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{})
	check(t, err)
	check(t, book.Publish(addrbook.NodeInfo{}))
	return book
}

func TestOnlyMembersGroupsPass(t *testing.T) {
	c := clustertest.New(t)
	server, listed, lost, late := c.Add("s1", cluster.Server), c.Add("listed", cluster.Agent), c.Add("lost", cluster.Agent), c.Add("late", cluster.Agent)
	book := bookOf(t, server)
	book.Add(bookOf(t, lost).Own())
	path := filepath.Join(t.TempDir(), "members")
	var hooks Hooks
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	hooks.AddFlags(flags)
	check(t, flags.Set(MembersFlag, path))

	synctest.Test(t, func(t *testing.T) {
		if _, err := hooks.Barred(t.Context()); err == nil {
			t.Fatal("the API server would start with no list")
		}
		check(t, WriteMembers(path, cluster.Roster{Entries: c.Roster.Entries[:2]}, book))
		barred, err := hooks.Barred(t.Context())
		check(t, err)
		expect := func(when string, want ...clustertest.Node) {
			t.Helper()
			var got, names []string
			for _, n := range []clustertest.Node{server, listed, lost, late} {
				if barred(n.Name, []string{"system:nodes", cluster.Group(n.ID())}) != nil {
					got = append(got, n.Name)
				}
			}
			for _, n := range want {
				names = append(names, n.Name)
			}
			if fmt.Sprint(got) != fmt.Sprint(names) {
				t.Errorf("%s %v are barred, want %v", when, got, names)
			}
		}
		expect("at first", late)
		if barred(cluster.SharedAdmin, []string{"system:masters"}) != nil || barred("", []string{cluster.Group(server.ID()[:8])}) == nil {
			t.Error("a person is barred, or a part of an ID passes")
		}

		check(t, WriteMembers(path, c.Roster, book))
		expect("right after a join")

		book.Remove(cluster.Removals{IDs: []identity.ID{listed.ID(), lost.ID()}})
		check(t, WriteMembers(path, c.Roster, book))
		time.Sleep(time.Second)
		expect("after a removal that the roster is behind on", listed, lost)

		check(t, os.Remove(path))
		time.Sleep(time.Second)
		expect("with the file gone", listed, lost)
	})
}

func TestHostsAreRewrittenInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hosts")
	check(t, WriteHosts(path, map[string][]netip.Addr{"a": {netip.MustParseAddr("10.0.0.1")}}))
	mounted, err := os.Open(path)
	check(t, err)
	defer mounted.Close()
	check(t, WriteHosts(path, map[string][]netip.Addr{"localhost": {netip.MustParseAddr("10.0.0.2")}}))
	text, _ := io.ReadAll(mounted)
	if got := string(text); !strings.HasSuffix(got, "10.0.0.2 localhost\n") || strings.Contains(got, "10.0.0.1 a") || strings.Contains(got, "127.0.0.1 localhost\n") {
		t.Errorf("the mount would show:\n%s", got)
	}
}

func TestDialThrough(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "egress")
	listener, err := wire.ListenUnix("unix", socket)
	check(t, err)
	go wire.Serve(t.Context(), listener, func(conn net.Conn) {
		reader := bufio.NewReader(conn)
		if request, err := http.ReadRequest(reader); err != nil || request.Method != http.MethodConnect || request.Host != "a1:10250" {
			fmt.Fprint(conn, "HTTP/1.1 502 no link\r\n\r\n")
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		_, _ = io.CopyN(conn, reader, 4)
	})
	if _, err := DialThrough(t.Context(), wire.Socket(socket), "a2:10250"); err == nil || err.Error() != "502 no link" {
		t.Errorf("got %v", err)
	}
	conn, err := DialThrough(t.Context(), wire.Socket(socket), "a1:10250")
	check(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "ping")
	if echo, _ := io.ReadAll(conn); string(echo) != "ping" {
		t.Errorf("got %q", echo)
	}
}
