package cli

import (
	"github.com/spf13/cobra"

	"rove/internal/cli/command"
)

// example is a command line on a help page, under a comment that says what it does.
type example struct{ does, line string }

// examples holds those of a node's commands, by their path.
var examples = map[string][]example{
	"rove": {
		{"Run a one-node cluster as a service", "rove install server"},
		{"Wait until it can run pods", "rove status --wait 2m"},
		{"Use it", "rove kubectl get nodes"},
		{"Print the command that joins another machine", "rove token create"},
	},
	"rove server": {
		{"Create a cluster", "rove server"},
		{"Join one as another server, with a copy of the first server's /var/lib/rove/server/token", "rove server --server https://s1:6443 --token-file /etc/rove/token"},
		{"Create one cluster of three servers, with the same line on each", "rove server --bootstrap-expect 3 --server s1,s2,s3 --token-file /etc/rove/token"},
		{"Keep the cluster's data in PostgreSQL", "rove server --datastore-endpoint postgres://rove:PASSWORD@db:5432/rove --token-file /etc/rove/token"},
	},
	"rove agent": {
		{"Join a cluster", "rove agent --server https://s1:6443 --token-file /etc/rove/token"},
		{"Join the cluster on this LAN that knows the token", "rove agent --token-file /etc/rove/token"},
		{"Join over Tailscale, with a label", "rove agent --server s1 --token-file /etc/rove/token --vpn-auth-file /etc/rove/vpn --node-label zone=shed"},
	},
	"rove install server": {
		{"Create a cluster whose API also answers to a DNS name", "rove install server --tls-san api.example"},
		{"Join one as another server", "rove install server --server https://s1:6443 --token-file /etc/rove/token"},
	},
	"rove install agent": {
		{"Join a cluster as an agent", "rove install agent --server https://s1:6443 --token-file /etc/rove/token"},
		{"Prepare a disk image that joins when it boots", "rove install agent --no-start --server https://s1:6443 --token-file /etc/rove/token"},
	},
	"rove stop": {
		{"Stop rove, and leave the pods running", "rove stop"},
		{"Stop the pods too", "rove stop --all"},
	},
	"rove prepare-shutdown": {
		{"Stop the pods from the shutdown script of an init system other than systemd and OpenRC", "rove prepare-shutdown"},
	},
	"rove uninstall": {
		{"See what would be removed", "rove uninstall --dry-run"},
		{"Remove it, but keep volumes and snapshots", "rove uninstall --yes"},
	},
	"rove doctor": {
		{"Also write an archive to attach to a bug report", "rove doctor --bundle=report.tar.gz"},
	},
	"rove kubeconfig": {
		{"Write a kubeconfig to copy to a laptop", "rove kubeconfig >cluster.yaml"},
		{"Write one that keeps working when the cluster moves", "rove kubeconfig --follow >cluster.yaml"},
		{"Name the API by one of the cluster's --tls-san names", "rove kubeconfig --server api.example >cluster.yaml"},
	},
	"rove certificate check":  {{"List the certificates, and exit with 1 if any has a problem", "rove certificate check"}},
	"rove certificate rotate": {{"Replace them now", "rove certificate rotate"}},
	"rove token create": {
		{"Print a join command that works for 24 hours", "rove token create"},
		{"Create a token that never expires", "rove token create --ttl 0 --description autoscaling"},
	},
	"rove token list":   {{"List the join tokens and their IDs", "rove token list"}},
	"rove token delete": {{"Delete a token by its ID", "rove token delete 3f9a1c07"}},
	"rove token rotate": {
		{"Replace the server token with a generated one", "rove token rotate"},
		{"Replace it with a secret of your own", "rove token rotate --new-token-file /root/new-token"},
	},
	"rove snapshot save": {
		{"Save a snapshot in the data directory", "rove snapshot save"},
		{"Save one to a file", "rove snapshot save --output /mnt/backup/cluster.snapshot"},
		{"Turn data that rove has set aside into a snapshot", "rove snapshot save --from /var/lib/rove/server-until-20270105-093000"},
		{"Add the data of every node's local-path volumes", "rove snapshot save --volumes"},
	},
	"rove snapshot list": {
		{"List every server's snapshots", "rove snapshot list"},
		{"List this server's, and those in an S3 bucket", "rove snapshot list --s3 --s3-bucket backups"},
	},
	"rove snapshot prune":  {{"Keep only the newest three", "rove snapshot prune --retention 3"}},
	"rove snapshot delete": {{"Delete a snapshot by the name that the list shows", "rove snapshot delete etcd-snapshot-s1-1767225600.snapshot"}},
	"rove snapshot restore": {
		{"Restore on a new machine, with the server token of the time of the snapshot", "rove snapshot restore cluster.snapshot --token-file token"},
		{"Restore the cluster's objects, but not the volumes in the snapshot", "rove snapshot restore cluster.snapshot --skip-volumes"},
		{"Check a snapshot, and see what restoring it would do", "rove snapshot restore cluster.snapshot --dry-run"},
		{"Rehearse on a spare machine, beside the live cluster", "rove snapshot restore cluster.snapshot --isolated --token-file token"},
		{"Move the cluster to another kind of datastore", "rove snapshot restore cluster.snapshot --datastore-endpoint postgres://rove:PASSWORD@db:5432/rove"},
	},
	"rove node remove": {{"Remove the node a1, after draining it", "rove node remove a1"}},
	"rove peer hint":   {{"Look for a lost node at its new address", "rove peer hint 192.168.7.20"}},
	"rove config show": {
		{"Show the settings that a server would run with", "rove config show"},
		{"Show an agent's, for a script", "rove config show --role agent -o json"},
	},
	"rove config check": {
		{"Check this machine's settings", "rove config check"},
		{"Check a file that was written for k3s", "rove config check --config /etc/rancher/k3s/config.yaml"},
	},
	"rove reset": {
		{"Let a removed node, or a cloned disk, join as a new node", "rove reset --identity"},
		{"Take a server out of its cluster, and let it create another", "rove reset --identity --new-cluster"},
	},
	"rove kubectl": {{"List the nodes", "rove kubectl get nodes"}},
	"rove crictl":  {{"List the containers on this node", "rove crictl ps"}},
	"rove ctr":     {{"List the images on this node", "rove ctr images list"}},
}

// addExamples puts the examples on the help pages.
func addExamples(root *cobra.Command) {
	for _, cmd := range command.All(root) {
		for _, e := range examples[cmd.CommandPath()] {
			command.AddExample(cmd, e.does, e.line)
		}
	}
	command.LendExamples(root)
}
