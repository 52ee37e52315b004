package stage

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"rove/internal/node/adminapi"
	"rove/test/lab"
)

// VM is a virtual machine that runs rove.
type VM struct {
	*lab.VM
	Address string
}

// NewVM boots a virtual machine on the switch "lan". Its /mnt holds rove, the probe's image and the machine's files.
func NewVM(l *lab.Lab, name, address string, m lab.Machine) *VM {
	l.Helper()
	built := lab.Bin()
	if m.Arch != lab.AMD64 {
		built = filepath.Join(built, "vm", string(m.Arch))
	}
	image, err := archiveOf(Image, built, string(m.Arch))
	l.Must(err)
	folder, err := os.MkdirTemp("", "rove-image-")
	l.Must(err)
	defer os.RemoveAll(folder)
	l.Must(os.WriteFile(filepath.Join(folder, "probe.tar"), image, 0o644))
	m.Files = append(m.Files, filepath.Join(built, "rove"), filepath.Join(folder, "probe.tar"))

	v := &VM{VM: l.VM(name, m)}
	v.PowerOn(address)
	l.Cleanup(v.showLogs)
	return v
}

// showLogs tells what went on in the machine of a test that has failed.
func (v *VM) showLogs() {
	if !v.Failed() {
		return
	}
	text, err := v.Try("sh", "-c", "exec 2>&1; rove status; journalctl -n 60 -u rove; docker logs --tail 60 vm; tail -n 30 "+DataDir+"/logs/*.log; true")
	v.Logf("%s: %v\n%s", v.Name, err, text)
}

// PowerOn boots the machine at an address.
func (v *VM) PowerOn(address string) {
	v.Helper()
	v.VM.PowerOn(LANOf(address))
	v.Move(address)
}

// Move gives eth0 another address.
func (v *VM) Move(address string) {
	v.Helper()
	v.Renumber(address + "/24")
	v.Address = address
}

// GiveImage puts the probe's image where rove imports it.
func (v *VM) GiveImage() {
	v.Helper()
	v.Run("mkdir", "-p", DataDir+"/agent/images")
	v.Run("cp", "/mnt/probe.tar", DataDir+"/agent/images")
}

// Ready waits until rove status says so, and returns that status. Any words go before "rove", as those of docker exec do.
func (v *VM) Ready(through ...string) (s adminapi.Status) {
	v.Helper()
	v.Eventually("rove to be ready", func() error {
		output, err := v.Try(append(through, strings.Fields("rove status --wait 1m -o json")...)...)
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return json.Unmarshal([]byte(output), &s)
	})
	return s
}
