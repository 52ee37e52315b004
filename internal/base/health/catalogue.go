package health

// Code names a kind of condition. Codes are part of the JSON output, so they never change.
type Code string

// The catalogue.
const (
	Joining         Code = "joining"
	NoAddress       Code = "no-address"
	NoNetwork       Code = "no-network"
	PortFlooded     Code = "port-flooded"
	VPN             Code = "vpn"
	NoRoute         Code = "no-route"
	NoServer        Code = "no-server"
	OtherCluster    Code = "other-cluster"
	PeerLost        Code = "peer-lost"
	Datastore       Code = "datastore"
	Database        Code = "database"
	SnapshotFailed  Code = "snapshot-failed"
	DatastoreFull   Code = "datastore-full"
	API             Code = "api"
	ComponentFailed Code = "component-failed"
	Reconcile       Code = "reconcile"
	NotReady        Code = "not-ready"
	PodNetwork      Code = "pod-network"
	CutOff          Code = "cut-off"
	PeerCutOff      Code = "peer-cut-off"
	RangeOverlap    Code = "range-overlap"
	Firewall        Code = "firewall"
	RouteConflict   Code = "route-conflict"
	OtherCNI        Code = "other-cni"
	NoResolver      Code = "no-resolver"
	ImageImport     Code = "image-import"
	ServiceFailed   Code = "service-failed"
	Manifest        Code = "manifest"
	Chart           Code = "helm-chart"
	ChartConfig     Code = "helm-chart-config"
	Upgrade         Code = "upgrade"
	VersionSkew     Code = "version-skew"
	RolledBack      Code = "rolled-back"
	WentBack        Code = "went-back"
	Superseded      Code = "superseded"
	CustomDNS       Code = "custom-dns"
	VolumeRestore   Code = "volume-restore"
	WireGuard       Code = "wireguard"
	BackendChange   Code = "backend-change"
	FloatingIP      Code = "floating-ip"
	NoFloatingLAN   Code = "floating-ip-lan"
	NameConflict    Code = "name-conflict"
	OnMove          Code = "on-move"
	Overruled       Code = "setting-overruled"
	UpgradeStopped  Code = "upgrade-stopped"
	ClusterImage    Code = "cluster-image"
)

type kind struct {
	// blocks is whether the node is not ready while the condition stands.
	blocks bool
	// causes are the conditions that explain this one. While one stands, this one is not shown.
	causes []Code
	remedy string
}

var catalogue = map[Code]kind{
	Joining: {blocks: true, causes: []Code{Database, VPN}},
	VPN:     {blocks: true},
	NoRoute: {remedy: "flannel-backend host-gw needs all nodes on one LAN, each with an address in every family of the cluster"},
	NoAddress: {
		blocks: true,
		causes: []Code{VPN},
		remedy: "bring the address back, or change node-ip or node-iface and restart rove",
	},
	NoNetwork: {remedy: "check its cable, Wi-Fi or DHCP server; its pods keep running, and rove resumes by itself"},
	PortFlooded: {
		remedy: "find what opens them with ss -tn state established, and stop it or block it in a firewall",
	},
	NoServer: {
		blocks: true,
		remedy: "start a server; if it is running at an address that nothing leads to, run: rove peer hint ADDRESS",
	},
	OtherCluster: {
		remedy: "correct --server; to leave this cluster for that one, stop rove and run: rove reset --identity",
	},
	PeerLost: {
		causes: []Code{NoServer},
		remedy: "start it; if it has moved out of reach, run: rove peer hint ADDRESS; if it is gone for good, run: rove node remove NAME",
	},
	Database:  {blocks: true, remedy: "start the database, or correct datastore-endpoint and restart rove"},
	Datastore: {blocks: true, causes: []Code{Database}},
	WentBack: {
		remedy: "start every server, and those that are behind rejoin by themselves; if no majority can form, stop rove on the server whose data you want, and run: rove server --cluster-reset",
	},
	RolledBack:     {remedy: "or upgrade rove on that server, and this node rejoins by itself"},
	SnapshotFailed: {},
	Upgrade:        {blocks: true, remedy: "make room for it, or give another etcd-snapshot-dir"},
	UpgradeStopped: {remedy: "run rove upgrade again once that is mended, or give it up with rove upgrade --cancel"},
	ClusterImage:   {causes: []Code{NoServer, ComponentFailed}, remedy: "it is being tried again; if no server has it any more, import it again or run rove image delete"},
	VersionSkew:    {},
	Superseded: {
		remedy: "to keep this server's data, stop rove here and, while that node runs, run rove server --cluster-reset (with a datastore-endpoint, save a snapshot and restore it); to keep the other's, run rove reset --identity here and join it",
	},
	DatastoreFull: {
		remedy: "delete objects, or raise the limit with --etcd-arg quota-backend-bytes=N; rove then frees the space and clears the alarm",
	},
	API:             {blocks: true, causes: []Code{Joining, NoServer, Database, Datastore, ComponentFailed, Upgrade}},
	ComponentFailed: {blocks: true},
	Reconcile:       {causes: []Code{NoServer, Datastore, API}},
	NotReady:        {blocks: true, causes: []Code{Joining, Database, VPN, NoAddress, NoServer, Datastore, API, ComponentFailed}},
	PodNetwork:      {blocks: true, causes: []Code{NoServer, ComponentFailed}},
	CutOff:          {blocks: true, causes: []Code{VPN, NoAddress, PodNetwork}},
	PeerCutOff:      {},
	WireGuard:       {remedy: "it is being started again; if its port is in use, give this node another wireguard-port"},
	BackendChange:   {causes: []Code{Datastore}},
	FloatingIP:      {remedy: "it is being tried again; use an address that no machine has, outside the range that the DHCP server hands out"},
	NoFloatingLAN:   {causes: []Code{NoNetwork}, remedy: "give floating-ip an address on the servers' LAN, or a host part such as .200, which follows their subnet"},
	NameConflict:    {remedy: "restart a server of one of the clusters with another cluster-name"},
	OnMove:          {remedy: "run the program by hand to see why; the cluster does not wait for it"},
	Overruled:       {remedy: "give every server the same value, or only one of them any: each start of a server sets it for the cluster"},
	RangeOverlap: {
		remedy: "pods cannot call that network, nor can this host if it is in service-cidr; renumber it, or move this machine off it",
	},
	Firewall: {remedy: "it is being tried again; to add the rules yourself, set firewall to manual, and rove status lists them"},
	RouteConflict: {
		blocks: true,
		remedy: "if that is a LAN, renumber it or move this machine off it; otherwise delete it with ip route or ip rule, or give the rule a later priority",
	},
	OtherCNI: {
		blocks: true,
		remedy: "delete it, or restart rove, which sets it aside; another CNI needs a cluster with flannel-backend none",
	},
	NoResolver:    {remedy: "list DNS servers that pods can reach in a file, and give that as resolv-conf"},
	ImageImport:   {remedy: "replace or delete the file"},
	ServiceFailed: {causes: []Code{Datastore, API}},
	Manifest:      {causes: []Code{Datastore, API}, remedy: "it is being tried again; correct the file, or create NAME.skip in the folder of manifests"},
	Chart:         {causes: []Code{Datastore, API}},
	VolumeRestore: {causes: []Code{Datastore, API}},
	ChartConfig:   {remedy: "delete it, or give it a HelmChart's name and namespace; Traefik's is traefik in kube-system, unless that is disabled"},
	CustomDNS:     {remedy: "DNS runs on without it; correct it with kubectl edit configmap -n kube-system coredns-custom"},
}
