package tailscale

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	running   = `{"BackendState": "Running", "TUN": true, "TailscaleIPs": ["100.64.0.1"]}`
	loggedOut = `{"BackendState": "NeedsLogin"}`
)

// fakeTailscale puts on the PATH only a command with this status, which the key "good-key" logs in.
func fakeTailscale(t *testing.T, status string) (logins func() string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), Command)
	script := fmt.Sprintf(`#!/bin/sh
if [ "$1" = up ]; then
	echo "$*" >>"$0.log"
	if [ -n "$ADVICE" ] && [ "$3" != "--nickname=my pi" ]; then printf %%s "$ADVICE" >&2; exit 1; fi
	read -r key
	[ "$key" = good-key ] || { echo "invalid key: $key" >&2; exit 1; }
	: >"$0.in"
elif [ -e "$0.in" ]; then echo '%s'
else echo '%s'
fi
`, running, status)
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(path))
	return func() string {
		text, _ := os.ReadFile(path + ".log")
		return string(text)
	}
}

func with(auth Auth) *Tailscale { return &Tailscale{Auth: func() (Auth, error) { return auth, nil }} }

func TestOwnersChoicesAreLeftAlone(t *testing.T) {
	for status, want := range map[string]string{
		running:                                      "[100.64.0.1] <nil>",
		`{"BackendState": "Stopped"}`:                "run tailscale up",
		`{"BackendState": "NeedsMachineAuth"}`:       "approve it",
		`{"BackendState": "Starting"}`:               "whose state is Starting",
		strings.Replace(running, "true", "false", 1): "userspace-networking",
	} {
		logins := fakeTailscale(t, status)
		if got := fmt.Sprintln(with(Auth{JoinKey: "good-key"}).Addresses(t.Context())); !strings.Contains(got, want) || logins() != "" {
			t.Errorf("%s: got %s after %q", status, got, logins())
		}
	}
}

func TestLoginKeepsTheKeyOutOfTheArguments(t *testing.T) {
	logins := fakeTailscale(t, loggedOut)
	addrs, err := with(Auth{JoinKey: "good-key", ControlURL: "https://control.example", ExtraArgs: []string{"--ssh"}}).Addresses(t.Context())
	if fmt.Sprint(addrs) != "[100.64.0.1]" || err != nil {
		t.Errorf("got %v, %v", addrs, err)
	}
	if got := logins(); got != "up --auth-key=file:/dev/stdin --timeout=30s --login-server=https://control.example --ssh\n" {
		t.Errorf("got %s", got)
	}
}

func TestRejectedKeyIsNeitherShownNorTriedAgainAtOnce(t *testing.T) {
	logins := fakeTailscale(t, loggedOut)
	vpn := with(Auth{JoinKey: "hunter2"})
	for range 2 {
		if _, err := vpn.Addresses(t.Context()); !strings.Contains(fmt.Sprint(err), "invalid key: (the key)") {
			t.Errorf("got %v", err)
		}
	}
	if got := strings.Count(logins(), "\n"); got != 1 {
		t.Errorf("it was tried %d times", got)
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	fakeTailscale(t, loggedOut)
	if _, err := with(Auth{}).Addresses(t.Context()); !strings.Contains(fmt.Sprint(err), "give vpn-auth a joinKey") {
		t.Errorf("with no key: %v", err)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := with(Auth{}).Addresses(t.Context()); !strings.Contains(fmt.Sprint(err), "install Tailscale") {
		t.Errorf("with no command: %v", err)
	}
}

func TestLoginKeepsPreferences(t *testing.T) {
	logins := fakeTailscale(t, loggedOut)
	t.Setenv("ADVICE", "use the command below to explicitly mention the current value of\nall non-default settings:\n\n\ttailscale up --auth-key=file:/dev/stdin --timeout=30s --ssh --nickname='my pi'\n\n")
	if _, err := with(Auth{JoinKey: "good-key"}).Addresses(t.Context()); err != nil {
		t.Error(err)
	}
	if got := logins(); !strings.HasSuffix(got, "\nup --ssh --nickname=my pi --auth-key=file:/dev/stdin --timeout=30s\n") {
		t.Errorf("got %s", got)
	}
}
