package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

// lockSeconds is how long iptables waits for another program that is using it.
const lockSeconds = 10

// forwardChain is iptables' FORWARD chain, in the family of a pod range.
type forwardChain struct {
	*iptables.IPTables
	// rules are as iptables -S prints them, and empty on a host where iptables is missing or does not work.
	rules []string
}

func readForwardChain(pods netip.Prefix) (chain forwardChain, err error) {
	protocol := iptables.ProtocolIPv4
	if pods.Addr().Is6() {
		protocol = iptables.ProtocolIPv6
	}
	chain.IPTables, err = iptables.New(iptables.IPFamily(protocol), iptables.Timeout(lockSeconds))
	if err == nil {
		chain.rules, err = chain.List("filter", "FORWARD")
	}
	if err != nil && strings.Contains(err.Error(), "xtables lock") {
		return chain, err
	}
	return chain, nil
}

func (c forwardChain) has(rule []string) bool {
	return slices.Contains(c.rules, "-A FORWARD "+strings.Join(rule, " "))
}

func forwardRules(pods netip.Prefix) [][]string {
	return [][]string{{"-s", pods.String(), "-j", "ACCEPT"}, {"-d", pods.String(), "-j", "ACCEPT"}}
}

// passForwardPolicy lets pods' traffic through where Docker or a firewall has set iptables to drop what
// it does not know. No rule in rove's own table could overrule that.
func passForwardPolicy(pods netip.Prefix) error {
	chain, err := readForwardChain(pods)
	if err != nil || !slices.Contains(chain.rules, "-P FORWARD DROP") {
		return err
	}
	for _, rule := range forwardRules(pods) {
		if chain.has(rule) {
			continue
		}
		if err := chain.Append("filter", "FORWARD", rule...); err != nil {
			return fmt.Errorf("let pods' traffic through iptables: %w", err)
		}
	}
	return nil
}

// removeForwardRules undoes passForwardPolicy.
func removeForwardRules(pods netip.Prefix) error {
	chain, err := readForwardChain(pods)
	for _, rule := range forwardRules(pods) {
		if chain.has(rule) {
			err = errors.Join(err, chain.Delete("filter", "FORWARD", rule...))
		}
	}
	return err
}
