package meshtest

import (
	"net/netip"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
)

// Book returns the address book of a node that runs pods at this address, and knows nobody else.
func Book(t testing.TB, n clustertest.Node, address string) *addrbook.Book {
	t.Helper()
	book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{})
	if err != nil {
		t.Fatal(err)
	}
	Publish(t, book, func(info *addrbook.NodeInfo) { info.Node = &cluster.NodeSpec{} })
	Move(t, book, address)
	return book
}

// Unlinked returns a mesh over such a book, which is not run and so has no links.
func Unlinked(t testing.TB, n clustertest.Node, address string) *mesh.Mesh {
	t.Helper()
	return &mesh.Mesh{Options: mesh.Options{Self: n.Self, Book: Book(t, n, address)}}
}

// Publish edits the node info of the book's own node, and returns the entry for other books to add.
func Publish(t testing.TB, book *addrbook.Book, edit func(*addrbook.NodeInfo)) addrbook.Entry {
	t.Helper()
	info := book.Own().NodeInfo
	edit(&info)
	if err := book.Publish(info); err != nil {
		t.Fatal(err)
	}
	return book.Own()
}

// Move is Publish, of a new address.
func Move(t testing.TB, book *addrbook.Book, address string) addrbook.Entry {
	t.Helper()
	return Publish(t, book, func(info *addrbook.NodeInfo) {
		info.Address = netip.MustParseAddr(address)
		info.Addresses = []netip.Addr{info.Address}
	})
}
