// Package mdns answers for .local names, and finds rove's nodes on a LAN. What it learns is only a hint: TLS decides.
package mdns

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pion/logging"
	pion "github.com/pion/mdns/v2"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// service is the DNS-SD type of every node.
const service = "_rove._tcp"

var (
	groups = map[bool]netip.AddrPort{true: netip.MustParseAddrPort("224.0.0.251:5353"), false: netip.MustParseAddrPort("[ff02::fb]:5353")}
	// The library would report every packet on the LAN that it cannot parse.
	silent = &logging.DefaultLoggerFactory{Writer: io.Discard}
)

// Node is what a node tells its LAN.
type Node struct {
	Cluster     cluster.ID `json:"cluster"`
	ClusterName string     `json:"clusterName"`
	// NamedAt is as in cluster.Frontend.
	NamedAt time.Time    `json:"-"`
	Name    string       `json:"name"`
	ID      identity.ID  `json:"-"`
	Role    cluster.Role `json:"role"`
	Version string       `json:"version"`
	// Port is zero for an agent.
	Port uint16 `json:"port,omitempty"`
}

// instance is a label that no other node has.
func (n Node) instance() string { return string(n.Cluster) + "-" + n.ID.Short() }

func (n Node) record() pion.ServiceInstance {
	text := pion.NewTXTString
	return pion.ServiceInstance{
		Instance: n.instance(), Service: service, Domain: "local", Host: n.instance() + ".local.", Port: n.Port,
		Text: []pion.TXTEntry{
			text("cluster", string(n.Cluster)), text("name", n.ClusterName), text("named", strconv.FormatInt(max(n.NamedAt.Unix(), 0), 10)),
			text("node", n.Name), text("role", string(n.Role)), text("version", n.Version),
		},
	}
}

// plain keeps a stranger's text from a terminal's control codes.
var plain = regexp.MustCompile(`^[\w.+-]{1,64}$`)

func nodeOf(record pion.ServiceInstance) (n Node, valid bool) {
	text := map[string]string{}
	for _, entry := range record.Text {
		if plain.Match(entry.Value) {
			text[entry.Key] = string(entry.Value)
		}
	}
	n = Node{
		Cluster: cluster.ID(text["cluster"]), ClusterName: text["name"], Name: text["node"], Role: cluster.Role(text["role"]),
		Version: text["version"], Port: record.Port,
	}
	if seconds, _ := strconv.ParseInt(text["named"], 10, 64); seconds > 0 {
		n.NamedAt = time.Unix(seconds, 0).UTC()
	}
	return n, n.Cluster != "" && n.ClusterName != "" && n.Name != ""
}

// Sighting is a node that has answered.
type Sighting struct {
	Node
	Addr netip.Addr `json:"address"`
}

// askEvery repeats a question, since multicast is often lost on Wi-Fi.
const askEvery = 400 * time.Millisecond

// Browse calls found with each node on the host's LANs, until ctx ends. lans is nil for all interfaces.
func Browse(ctx context.Context, lans []net.Interface, found func(Sighting)) error {
	// The library asks from ports of its own. These only have to exist.
	v4, err4 := net.ListenPacket("udp4", ":0")
	v6, err6 := net.ListenPacket("udp6", ":0")
	if err4 != nil && err6 != nil {
		return errors.Join(err4, err6)
	}
	options := []pion.ServerOption{pion.WithQueryInterval(askEvery)}
	if lans != nil {
		options = append(options, pion.WithInterfaces(lans...))
	}
	conn, err := start(v4, v6, options...)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.OnServiceDiscovered(func(event pion.ServiceEvent) {
		if n, valid := nodeOf(event.Instance); valid {
			found(Sighting{n, event.Addr.Unmap()})
		}
	})
	if err := conn.Browse(ctx, service); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// Survey returns the nodes that answer within a time.
func Survey(ctx context.Context, lans []net.Interface, within time.Duration) ([]Sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	var mu sync.Mutex
	var all []Sighting
	err := Browse(ctx, lans, func(s Sighting) {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(all, s) && len(all) < maxSightings {
			all = append(all, s)
		}
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(all), err
}

const maxSightings = 4096

// start takes over the sockets, of which one may be nil.
func start(v4, v6 net.PacketConn, options ...pion.ServerOption) (*pion.Conn, error) {
	var over4 *ipv4.PacketConn
	var over6 *ipv6.PacketConn
	if v4 != nil {
		over4 = ipv4.NewPacketConn(v4)
	}
	if v6 != nil {
		over6 = ipv6.NewPacketConn(v6)
	}
	conn, err := pion.NewServer(over4, over6, append(options, pion.WithLoggerFactory(silent), pion.WithCacheRefresh(false))...)
	for _, socket := range []net.PacketConn{v4, v6} {
		if err != nil && socket != nil {
			socket.Close()
		}
	}
	return conn, err
}
