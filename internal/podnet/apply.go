package podnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"rove/internal/atomicfile"
	"rove/internal/datadir"
)

// Apply makes the host agree with the plan. backend is as for CNIConfig.
//
// Conntrack needs no care here: when an address goes, the kernel forgets what was masqueraded behind it.
func (p Plan) Apply(ctx context.Context, backend string) error {
	// The filter goes first, so that the VXLAN port is never open to all.
	if _, err := run(ctx, p.Ruleset(), "nft", "-f", "-"); err != nil {
		return err
	}
	if err := errors.Join(AddNodeLocal(), p.applyBridge(), p.applyVXLAN(), enableForwarding(ctx), p.passForwardPolicy(ctx)); err != nil {
		return err
	}
	config, err := p.CNIConfig(backend)
	if err != nil {
		return err
	}
	return errors.Join(
		atomicfile.MakeDir(datadir.CNIPlugins, 0o755),
		atomicfile.Write(filepath.Join(datadir.CNIConfig, "10-rove.conflist"), config, 0o644),
	)
}

func enableForwarding(ctx context.Context) error {
	// Without this one, a reply from a pod on the same bridge would bypass the Service's translation.
	const bridged = "/proc/sys/net/bridge/bridge-nf-call-iptables"
	if _, err := os.Stat(bridged); errors.Is(err, fs.ErrNotExist) {
		if _, err := run(ctx, "", "modprobe", "br_netfilter"); err != nil {
			return fmt.Errorf("the kernel's br_netfilter module is needed for Services: %w", err)
		}
	}
	for _, path := range []string{bridged, "/proc/sys/net/ipv4/ip_forward"} {
		if value, _ := os.ReadFile(path); string(value) != "1\n" {
			if err := os.WriteFile(path, []byte("1"), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// passForwardPolicy lets pods' traffic through where Docker or a firewall has set iptables to drop what
// it does not know. No rule in rove's own table could overrule that.
func (p Plan) passForwardPolicy(ctx context.Context) error {
	rules, _ := run(ctx, "", "iptables", "-w", "-S", "FORWARD")
	if !strings.Contains(rules, "-P FORWARD DROP") {
		return nil
	}
	for _, side := range []string{"-s", "-d"} {
		rule := []string{"-A", "FORWARD", side, p.Settings.PodRange().String(), "-j", "ACCEPT"}
		if !strings.Contains(rules, strings.Join(rule, " ")) {
			if _, err := run(ctx, "", "iptables", append([]string{"-w"}, rule...)...); err != nil {
				return err
			}
		}
	}
	return nil
}

func run(ctx context.Context, input, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(output))
	}
	return string(output), nil
}
