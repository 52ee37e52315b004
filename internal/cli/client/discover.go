package client

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/mdns"
)

// foundCluster is what "rove discover -o json" prints a list of.
type foundCluster struct {
	Name  string      `json:"name"`
	ID    cluster.ID  `json:"id"`
	Nodes []foundNode `json:"nodes"`
}

type foundNode struct {
	Name      string       `json:"name"`
	Role      cluster.Role `json:"role"`
	Addresses []netip.Addr `json:"addresses"`
	Port      uint16       `json:"port,omitempty"`
	Version   string       `json:"version"`
}

func discoverCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "discover", Short: "List the clusters and nodes on this LAN", Args: command.Takes(0)}
	command.AddExample(cmd, "Find a node whose address has changed", "rove discover")
	wait := cmd.Flags().Duration("wait", 1500*time.Millisecond, "how long to listen for answers")
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		seen, err := mdns.Survey(cmd.Context(), nil, *wait)
		if err != nil {
			return fault.Errorf("cannot ask on any network: %w", err).Remedy("connect this machine to the nodes' LAN")
		}
		clusters := byCluster(seen)
		command.Warn(cmd, nameConflicts(clusters))
		if *asJSON {
			return command.PrintJSON(cmd, clusters)
		}
		if len(clusters) == 0 {
			return fault.Errorf("no node has answered").Remedy("check that this machine is on the nodes' LAN, that their firewalls take UDP port 5353, and that disable-mdns is not set")
		}
		rows := [][]string{{"CLUSTER", "ID", "NODE", "ROLE", "ADDRESS", "VERSION"}}
		for _, c := range clusters {
			for _, n := range c.Nodes {
				rows = append(rows, []string{c.Name, string(c.ID), n.Name, string(n.Role), cluster.Commas(n.Addresses), n.Version})
			}
		}
		return command.PrintTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func byCluster(seen []mdns.Sighting) []foundCluster {
	slices.SortFunc(seen, func(a, b mdns.Sighting) int {
		return cmp.Or(cmp.Compare(a.ClusterName, b.ClusterName), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name), a.Addr.Compare(b.Addr))
	})
	clusters := []foundCluster{}
	for i, s := range seen {
		isNewCluster := i == 0 || seen[i-1].Cluster != s.Cluster
		if isNewCluster {
			clusters = append(clusters, foundCluster{Name: s.ClusterName, ID: s.Cluster})
		}
		c := &clusters[len(clusters)-1]
		if isNewCluster || seen[i-1].Name != s.Name {
			c.Nodes = append(c.Nodes, foundNode{Name: s.Name, Role: s.Role, Port: s.Port, Version: s.Version})
		}
		n := &c.Nodes[len(c.Nodes)-1]
		n.Addresses = append(n.Addresses, s.Addr)
	}
	return clusters
}

func nameConflicts(clusters []foundCluster) (warnings []string) {
	unique := map[string][]string{}
	for _, c := range clusters {
		_, name := cluster.Frontend{Name: c.Name}.LocalNames(c.ID)
		unique[c.Name] = append(unique[c.Name], name)
	}
	for _, name := range slices.Sorted(maps.Keys(unique)) {
		if len(unique[name]) > 1 {
			warnings = append(warnings, fmt.Sprintf("%d clusters are named %s; call them %s, or restart a server of one with another --cluster-name",
				len(unique[name]), name, strings.Join(unique[name], " and ")))
		}
	}
	return warnings
}
