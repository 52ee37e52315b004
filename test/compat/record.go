package compat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// offlineLines show the exit statuses and keys that need no node.
var offlineLines = []string{
	"rove", "rove no-such-command", "rove token no-such-command", "rove server --no-such-flag", "rove token delete", "rove reset",
	"rove version", "rove version -o json", "rove version -o yaml", "rove completion bash",
	"rove config check", "rove config check --cluster-cidr=wide", "rove config check --role=agent --tls-san=api.example",
	"rove config show -o json", "rove config show --role=agent -o json",
	"ROVE_CONFIG=/absent/config.yaml rove config check", "K3S_CONFIG_FILE=/absent/config.yaml rove config check",
	"rove status --data-dir=/absent", "rove token list --data-dir=/absent", "rove certificate check --data-dir=/absent",
}

// liveLines are for the server of a cluster whose only other node is "agent". They end with that cluster.
var liveLines = []string{
	"rove status", "rove status --wait=1m -o json", "rove doctor", "rove doctor -o json", "rove doctor --bundle=/var/tmp/bundle.tar.gz",
	"rove certificate check", "rove certificate check -o json", "rove kubeconfig", "rove kubeconfig --server=unknown.example",
	"rove kubectl get nodes", "rove crictl ps", "rove ctr images list",
	"rove token create", "rove token create --ttl=1h --description=test -o json", "rove token create --ttl=-1h",
	"rove token list", "rove token list -o json", "rove token delete 00000000", "rove token rotate",
	"rove snapshot save", "rove etcd-snapshot save --name=other", "rove snapshot save --output=/var/tmp/snapshot",
	"rove snapshot list", "rove snapshot ls -o json", "rove snapshot prune --retention=1", "rove snapshot delete absent",
	"rove peer hint 10.1.0.99", "rove certificate rotate", "rove node remove absent", "rove node remove server", "rove node remove agent",
	"rove server", "rove agent --data-dir=/var/tmp/agent", "rove reset --identity", "rove snapshot restore /var/tmp/snapshot --yes",
	"rove stop", "rove status", "rove doctor", "rove stop --all",
	"rove snapshot restore /absent --yes", "rove snapshot restore /var/tmp/snapshot",
	"rove install server", "rove install server --no-start", "rove uninstall --dry-run", "rove uninstall", "rove uninstall --yes",
	"rove snapshot restore /var/tmp/snapshot --yes --token-file=/var/lib/rove/server/token", "rove server --cluster-reset", "rove reset --identity",
}

// samples has a valid value for each placeholder in the help, and for the settings that need one of their own.
var samples = map[string]string{
	"ADDRESS": "10.43.0.53", "ADDRESS|RANGE": "10.1.0.0/16", "BACKEND": "host-gw", "CARD": "eth1", "CIPHER": "aescbc", "CNI": "none", "CRON": "@daily",
	"DOMAIN": "a.example", "DURATION": "1m", "EGRESS": "pod", "FILE": "/absent/file", "FIRST-LAST": "100-200", "FLAG=VALUE": "a=b",
	"FORMAT": "json", "HASH": "sha256:" + strings.Repeat("a", 64), "INTERFACE": "eth1", "JSON": `{"logging":{"verbosity":2}}`,
	"KEY=VALUE": "a=b", "KEY=VALUE:EFFECT": "a=b:NoSchedule", "MODE": "0640", "N": "3", "NAME": "one", "PATH": "/absent/path", "PORT": "7443",
	"POOL": ".240-.250", "SCOPE": "node", "RANGE": "10.9.0.0/16", "SECRET": "a-secret", "SERVICE": "traefik", "SOCKET": "unix:///run/a.sock", "TEXT": "text", "URL": "https://a.example:6443",
	"16-28": "22", "48-124": "80", "PROFILE": "cis", "INGRESS": "none", "CLOUD": "external", "LOOKUP": "dns", "VARIABLE=VALUE": "TZ=UTC",
	"duration": "1m", "string": "text", "version": "true", "": "true",

	"vpn-auth": "name=tailscale", "datastore-endpoint": "sqlite://", "etcd-s3-proxy": "http://proxy.example:3128",
}

// companions are tried in turn beside a setting, since some are refused alone.
var companions = []string{
	"", " --server=s1", " --cluster-reset", " --etcd-s3 --etcd-s3-bucket=b", " --etcd-s3", " --etcd-s3-bucket=b",
	" --etcd-s3 --etcd-s3-bucket=b --etcd-s3-access-key=a", " --etcd-s3 --etcd-s3-bucket=b --etcd-s3-secret-key=s",
	" --etcd-s3 --etcd-s3-bucket=b --etcd-s3-access-key=a --etcd-s3-secret-key=s",
	" --datastore-endpoint=https://db:2379", " --datastore-endpoint=https://db:2379 --datastore-keyfile=/absent/key",
	" --datastore-endpoint=https://db:2379 --datastore-certfile=/absent/certificate",
	" --image-credential-provider-bin-dir=/absent/bin", " --image-credential-provider-config=/absent/config",
}

// RecordLive calls a build on a server, which it leaves without a cluster.
func RecordLive(run Runner) (calls []Call, err error) {
	for _, line := range liveLines {
		call := run.Call(line)
		if call.Facts[0] == noExit {
			return nil, fmt.Errorf("%s: %s", line, noExit)
		}
		calls = append(calls, call)
	}
	return calls, nil
}

// RecordOffline explores a build. It finds commands and flags in the help, and takes the names of variables
// and of hidden flags from the text of that build's docs/reference.md.
func RecordOffline(run Runner, reference string) ([]Call, error) {
	var calls []Call
	for _, line := range offlineLines {
		calls = append(calls, run.Call(line))
	}
	commands, commandsErr := recordCommand(run, "rove")
	settings, settingsErr := recordSettings(run, reference)
	return slices.Concat(calls, commands, settings), errors.Join(commandsErr, settingsErr)
}

var (
	commandList = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	aliasList   = regexp.MustCompile(`\nAliases:\n  \S+, (.*)`)
	flagRow     = regexp.MustCompile(`(?m)^  (?:(-\w),|   ) (--\S+)(?: ([^\s\[]+))?`)
	// notOwn are commands whose help is not rove's.
	notOwn = []string{"kubectl", "crictl", "ctr", "help", "completion"}
)

// recordCommand calls a command, and each below it, with all its flags at once. --help keeps it from running.
func recordCommand(run Runner, path string) ([]Call, error) {
	help, err := run(strings.Fields(path + " --help")...)
	if err != nil {
		return nil, err
	}
	line := path
	for _, row := range flagRow.FindAllStringSubmatch(help, -1) {
		short, long, value := row[1], row[2], samples[row[3]]
		line += " " + long + "=" + value
		if short != "" {
			line += " " + short + "=" + value
		}
	}
	calls := []Call{run.Call(line)}
	if calls[0].Facts[0] != success {
		return nil, fmt.Errorf("%s: %s", line, calls[0].Facts[0])
	}

	if aliases := aliasList.FindStringSubmatch(help); aliases != nil {
		parent := path[:strings.LastIndex(path, " ")]
		for alias := range strings.SplitSeq(aliases[1], ", ") {
			calls = append(calls, run.Call(parent+" "+alias+" --help"))
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for row := range strings.Lines(list[1]) {
			name := strings.Fields(row)[0]
			if slices.Contains(notOwn, name) {
				continue
			}
			below, err := recordCommand(run, path+" "+name)
			if err != nil {
				return nil, err
			}
			calls = append(calls, below...)
		}
	}
	return calls, nil
}

var settingRow = regexp.MustCompile("(?m)^\\| `(.*?)` \\| (both|servers|cluster) \\|")

// recordSettings gives each setting, by each of its names, to "rove config show". Those that were refused promised nothing.
func recordSettings(run Runner, reference string) (calls []Call, err error) {
	accepted, _, _ := strings.Cut(reference, "\n## Refused")
	for _, row := range settingRow.FindAllStringSubmatch(accepted, -1) {
		for _, line := range settingLines(strings.Split(strings.ReplaceAll(row[1], `\|`, "|"), "`, `"), row[2] == "both") {
			call, lineErr := firstThatSucceeds(run, line)
			calls = append(calls, call)
			err = errors.Join(err, lineErr)
		}
	}
	return calls, err
}

func firstThatSucceeds(run Runner, line string) (Call, error) {
	for _, companion := range companions {
		call := run.Call(line + companion)
		if call.Facts[0] == success && strings.HasPrefix(call.Facts[len(call.Facts)-1], "setting ") {
			return call, nil
		}
	}
	return Call{}, fmt.Errorf("%s sets nothing: it needs another sample, or a companion", line)
}

// settingLines returns a line for each way to give a setting. The first of its names ends with its placeholder.
func settingLines(names []string, forAgents bool) (lines []string) {
	const show = "rove config show -o json"
	main, placeholder, _ := strings.Cut(names[0], " ")
	value, own := samples[main]
	if !own {
		value = samples[placeholder]
	}
	if forAgents {
		lines = append(lines, show+" --role=agent --"+main+"="+value)
	}
	hasFile := slices.Contains(names, main+"-file")
	for _, name := range append([]string{main}, names[1:]...) {
		switch {
		case strings.HasPrefix(name, "-"):
			// A short flag is in the help, where recordCommand finds it.
		case strings.HasPrefix(name, "K3S_"):
			lines = append(lines, name+"="+value+" "+show)
			if hasFile {
				lines = append(lines, name+"_FILE="+samples["FILE"]+" "+show)
			}
		default:
			given := "=" + value
			if name == main+"-file" {
				given = "=" + samples["FILE"]
			}
			variable := "ROVE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			lines = append(lines, show+" --"+name+given, variable+given+" "+show)
		}
	}
	return lines
}
