package install

import (
	"fmt"
	"strings"

	"rove/internal/cluster"
	"rove/internal/node/daemon"
)

const (
	service  = "rove.service"
	unitFile = "/etc/systemd/system/" + service
)

var systemd = initSystem{
	file: unitFile, mode: 0o644, running: daemon.UnderSystemd,
	define: func(binary string, role cluster.Role, main string) []byte {
		return fmt.Appendf(nil, unit, role, binary+" "+arguments(role, main, quote), main)
	},
	isEnabled: "systemctl is-enabled " + service,
	isActive:  "systemctl is-active " + service,
	enable:    "systemctl enable " + service,
	disable:   "systemctl disable " + service,
	stop:      "systemctl stop " + service,
	restart:   []command{"systemctl daemon-reload", "systemctl restart " + service},
	log:       "journalctl -u rove",
}

// unit does not wait for the network or for disks, since rove waits for whatever it lacks.
const unit = `# Written by rove install. To change it, run: systemctl edit rove
[Unit]
Description=rove %[1]s
After=network.target tailscaled.service
StartLimitIntervalSec=0
` + settingsKey + `%[3]s

[Service]
Type=notify
ExecStart=%[2]s
EnvironmentFile=-` + environFile + `
# Containers outlive rove, in cgroups that it manages.
KillMode=process
Delegate=yes
Restart=on-failure
RestartSec=5
RestartPreventExitStatus=2
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`

// quote makes one word of a unit's command line.
func quote(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$").Replace(word) + `"`
}
