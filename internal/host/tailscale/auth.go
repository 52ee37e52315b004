// Package tailscale drives the host's Tailscale through its command.
package tailscale

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Auth is the value of vpn-auth.
type Auth struct {
	// JoinKey may be empty on a machine that is logged in.
	JoinKey    string
	ControlURL string
	ExtraArgs  []string
}

// String keeps the key out of logs.
func (Auth) String() string { return "(vpn-auth)" }

const form = "write name=tailscale,joinKey=KEY[,controlServerURL=URL][,extraArgs=A B]"

// ParseAuth reads k3s's form. Its errors quote nothing, since any part of a faulty value may be the key.
func ParseAuth(text string) (a Auth, err error) {
	given := map[string]string{}
	for rest := strings.TrimSpace(text); rest != ""; {
		part, after, _ := strings.Cut(rest, ",")
		name, value, ok := strings.Cut(part, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if _, repeated := given[name]; repeated {
			return a, errors.New(name + " is given twice: " + form)
		}
		if !ok || !slices.Contains([]string{"name", "joinkey", "controlserverurl", "extraargs"}, name) {
			return a, errors.New("a part of it is none of name, joinKey, controlServerURL and extraArgs: " + form)
		}
		if name == "extraargs" { // the last, since it may hold commas
			_, value, _ = strings.Cut(rest, "=")
			after = ""
		}
		given[name] = strings.TrimSpace(value)
		rest = strings.TrimSpace(after)
	}
	a = Auth{given["joinkey"], given["controlserverurl"], strings.Fields(given["extraargs"])}
	control, err := url.Parse(a.ControlURL)
	switch extra := strings.ToLower(given["extraargs"]); {
	case !strings.EqualFold(given["name"], "tailscale"):
		return a, errors.New("its name is not tailscale; for another VPN, give that one's interface as node-iface: " + form)
	case strings.ContainsAny(a.JoinKey, " \t\n"):
		return a, errors.New("joinKey has a space or a line break in it: " + form)
	case a.ControlURL != "" && (err != nil || control.Host == "" || control.Scheme != "https" && control.Scheme != "http"):
		return a, errors.New("controlServerURL is not an http or https URL")
	case strings.Contains(extra, "joinkey=") || strings.Contains(extra, "controlserverurl="):
		return a, errors.New("extraArgs has to come last: " + form)
	case strings.Contains(extra, "-authkey") || strings.Contains(extra, "-auth-key"):
		return a, errors.New("a key in extraArgs would be shown to every user of the machine: give it as joinKey")
	}
	return a, nil
}
