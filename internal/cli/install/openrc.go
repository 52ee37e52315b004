package install

import (
	"fmt"
	"strings"

	"rove/internal/base/fsutil"
	"rove/internal/cluster"
)

const (
	openRCRun = "/sbin/openrc-run"
	openRCLog = "/var/log/rove.log"
)

var openRC = initSystem{
	file: "/etc/init.d/rove", mode: 0o755,
	running: func() bool { return fsutil.Exists("/run/openrc/softlevel") },
	define: func(binary string, role cluster.Role, main string) []byte {
		// The shell reads the arguments twice: here, and in OpenRC's eval.
		return fmt.Appendf(nil, initScript, role, binary, shellQuote(arguments(role, main, shellQuote)), main)
	},
	isEnabled: "test -L /etc/runlevels/default/rove",
	isActive:  "rc-service rove status",
	enable:    "rc-update add rove default",
	disable:   "rc-update del rove default",
	stop:      "rc-service rove stop",
	restart:   []command{"rc-service rove restart"},
	log:       openRCLog,
}

const initScript = `#!` + openRCRun + `
# Written by rove install. Put your own variables in /etc/conf.d/rove.
# ` + settingsKey + `%[4]s

description="rove %[1]s"
supervisor=supervise-daemon
command=%[2]s
command_args=%[3]s
output_log=` + openRCLog + `
error_log=` + openRCLog + `
respawn_delay=5
respawn_max=0
retry=TERM/90/KILL/5
: "${rc_ulimit:=-n 1048576}"
# Containers outlive rove.
rc_cgroup_cleanup=no

depend() {
	want cgroups
	after localmount netmount net firewall tailscale
}

start_pre() {
	checkpath --file --mode 0600 "$output_log"
	# As under systemd. Pods that mount volumes for other pods need it.
	mount --make-rshared /
	if [ -f ` + environFile + ` ]; then
		set -a
		. ` + environFile + `
		set +a
	fi
}

stop_pre() {
	if yesno "$RC_GOINGDOWN"; then
		"$command" prepare-shutdown || true
	fi
}
`

// shellQuote makes one word for a shell. systemd reads it the same way in a file of variables.
func shellQuote(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(word) + `"`
}
