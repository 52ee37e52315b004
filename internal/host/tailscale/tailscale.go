package tailscale

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"

	"rove/internal/base/fault"
)

// Command is the program that the host has to have.
const Command = "tailscale"

const (
	loginTimeout = 30 * time.Second
	// loginPause keeps a key that is rejected from being tried many times a second.
	loginPause = 5 * time.Second
)

// status is the part of "tailscale status --json" that matters here.
type status struct {
	BackendState string
	TUN          bool
	TailscaleIPs []netip.Addr
}

func readStatus(ctx context.Context) (s status, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output, err := run(ctx, "", "status", "--json", "--peers=false")
	if errors.Is(err, exec.ErrNotFound) {
		return s, Installed()
	} else if err != nil {
		return s, fault.Errorf("waiting for tailscaled: %w", err).Remedy("start it")
	}
	return s, json.Unmarshal(output, &s)
}

// Installed returns why the command cannot be run.
func Installed() error {
	if _, err := exec.LookPath(Command); err != nil {
		return fault.Errorf("the VPN needs the command %s, which is not on the PATH", Command).Remedy("install Tailscale, and start tailscaled")
	}
	return nil
}

// LoggedIn reports whether the machine is on a tailnet.
func LoggedIn(ctx context.Context) bool {
	// With no tunnel there is no tailscaled of any use, and the command would wait two seconds for one.
	if ifaces, err := net.Interfaces(); err == nil && !slices.ContainsFunc(ifaces, func(c net.Interface) bool { return c.Flags&net.FlagPointToPoint != 0 }) {
		return false
	}
	s, err := readStatus(ctx)
	return err == nil && (s.BackendState == "Running" || s.BackendState == "Starting")
}

// Tailscale logs a machine in if it is logged out, and otherwise only looks: its preferences are its owner's.
type Tailscale struct {
	// Auth is asked before each login, so that a key's file may come late, or be replaced.
	Auth func() (Auth, error)

	tried  time.Time
	failed error
}

// Addresses returns the host's addresses on the VPN, or what is being waited for.
func (t *Tailscale) Addresses(ctx context.Context) ([]netip.Addr, error) {
	s, err := readStatus(ctx)
	if err == nil && s.BackendState == "NeedsLogin" {
		if time.Since(t.tried) > loginPause {
			t.failed = t.logIn(ctx)
			t.tried = time.Now()
		}
		err = t.failed
		if err == nil {
			s, err = readStatus(ctx)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case s.BackendState == "Stopped":
		return nil, fault.Errorf("Tailscale is switched off on this machine").Remedy("run tailscale up")
	case s.BackendState == "NeedsMachineAuth":
		return nil, fault.Errorf("this machine has not been approved for the tailnet").Remedy("approve it in Tailscale's admin console")
	case s.BackendState != "Running" || len(s.TailscaleIPs) == 0:
		return nil, fmt.Errorf("waiting for Tailscale, whose state is %s", s.BackendState)
	case !s.TUN:
		return nil, fault.Errorf("tailscaled has no network interface, so pod traffic cannot enter the VPN").Remedy("start it without --tun=userspace-networking")
	}
	return s.TailscaleIPs, nil
}

func (t *Tailscale) logIn(ctx context.Context) error {
	auth, err := t.Auth()
	if err != nil {
		return err
	}
	if auth.JoinKey == "" {
		return fault.Errorf("this machine is not logged in to Tailscale").Remedy("run tailscale up, or give vpn-auth a joinKey")
	}
	args := []string{"--auth-key=file:/dev/stdin", "--timeout=" + loginTimeout.String()}
	if auth.ControlURL != "" {
		args = append(args, "--login-server="+auth.ControlURL)
	}
	if err := up(ctx, auth.JoinKey, append(args, auth.ExtraArgs...)); err != nil {
		return fault.Errorf("Tailscale did not log this machine in: %s", strings.ReplaceAll(err.Error(), auth.JoinKey, "(the key)")).
			Remedy("check vpn-auth's joinKey, which may have expired or been used, and its controlServerURL")
	}
	return nil
}

// up logs in, and keeps the preferences that args do not mention. The command refuses to run unless it is given every
// one that is not the default, as after a key has expired, and then says which those are.
func up(ctx context.Context, key string, args []string) error {
	_, err := run(ctx, key, slices.Concat([]string{"up"}, args)...)
	if err == nil {
		return nil
	}
	_, advice, _ := strings.Cut(err.Error(), "non-default settings: tailscale up ")
	preferences, _ := shellwords.Parse(advice)
	// The advice repeats args, and the command refuses a flag that is given twice.
	preferences = slices.DeleteFunc(preferences, func(advised string) bool {
		return slices.ContainsFunc(args, func(given string) bool { return flagName(given) == flagName(advised) })
	})
	if len(preferences) > 0 {
		_, err = run(ctx, key, slices.Concat([]string{"up"}, preferences, args)...)
	}
	return err
}

// flagName is empty for a word that is no flag.
func flagName(word string) string {
	if !strings.HasPrefix(word, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	return name
}

func run(ctx context.Context, input string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, Command, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return nil, errors.New(string(bytes.Join(bytes.Fields(exit.Stderr), []byte(" "))))
	}
	return output, err
}
