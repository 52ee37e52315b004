package health

// FirewallReport describes one of the host's firewalls. Commands are lines for a shell.
type FirewallReport struct {
	Name string `json:"name"`
	// Added are rove's rules, in that firewall's words.
	Added []string `json:"added,omitempty"`
	// Needed are the commands that a person has to run, if rove may add nothing.
	Needed []string `json:"needed,omitempty"`
	// OpenAPI are the commands that let anyone reach a server's port, as kubectl and new nodes need to.
	OpenAPI []string `json:"openAPI,omitempty"`
	// OpenLoadBalancers are the commands that let anyone reach LoadBalancers, NodePorts and host ports.
	OpenLoadBalancers []string `json:"openLoadBalancers,omitempty"`
	Note              string   `json:"note,omitempty"`
}
