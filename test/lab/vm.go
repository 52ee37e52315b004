package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Arch is a processor's architecture, by Go's name for it.
type Arch string

// The architectures that scripts/vm-disk makes disks for.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// emulators start each architecture's command line. The processors have no vector extensions, which are slow to emulate.
var emulators = map[Arch][]string{
	AMD64: {"qemu-system-x86_64", "-cpu", "qemu64,+aes,+pclmulqdq,+ssse3,+sse4.1,+sse4.2,+popcnt"},
	ARM64: {"qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"},
}

// consoles are the kernel's names for each architecture's serial port.
var consoles = map[Arch]string{AMD64: "ttyS0", ARM64: "ttyAMA0"}

// vmPatience is patience for a machine that is emulated, at about a tenth of native speed.
const vmPatience = 5 * patience

// Paths on the host that runs qemu.
const (
	vmDisk      = "/var/tmp/disk"
	vmFiles     = "/var/tmp/files"
	vmFilesDisk = vmFiles + ".disk"
	vmAgent     = "/run/lab/agent"
)

// Machine describes a virtual machine.
type Machine struct {
	Arch      Arch
	MemoryMiB int
	// Files of the caller's are in its /mnt, under their base names.
	Files []string
}

// VM is a machine with Debian's own kernel, under qemu. Its commands go through a serial port, whatever its firewall does.
type VM struct {
	*Lab
	Name string

	machine Machine
	// board runs qemu, and so gives it a cgroup, a cable and a power switch.
	board *Host
	agent *guestAgent
}

// VM makes a virtual machine, which is off.
func (l *Lab) VM(name string, m Machine) *VM {
	l.Helper()
	v := &VM{Lab: l, Name: name, machine: m, board: l.Host(name)}
	v.board.Run("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", v.built("disk"), vmDisk)
	v.board.Run("mkdir", vmFiles)
	for _, file := range m.Files {
		if output, err := exec.Command("cp", file, v.board.Disk(vmFiles)).CombinedOutput(); err != nil {
			l.Fatalf("%v: %s", err, output)
		}
	}
	v.board.Run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", vmFiles, vmFilesDisk, "4G")
	v.board.Crash()
	return v
}

// built returns where the board finds a file that scripts/vm-disk made.
func (v *VM) built(name string) string {
	return filepath.Join(binInHost, "vm", string(v.machine.Arch), name)
}

// PowerOn boots the machine with eth0 on a switch, and with no address.
func (v *VM) PowerOn(lan string) {
	v.Helper()
	v.board.Boot()
	v.board.Plug("eth0", lan, "")
	_, err := v.board.Feed(`tuntap add tap mode tap
		link add cable up type bridge mcast_snooping 0
		link set tap master cable up
		link set eth0 master cable`, "ip", "-batch", "-")
	v.Must(err)

	qemu := v.board.Start(v.commandLine()...)
	v.agent = &guestAgent{socket: v.board.Path(vmAgent)}
	v.Eventually("the boot", func() error {
		if qemu.Exited() {
			v.Fatalf("%s: qemu has exited:\n%s", v.Name, qemu.Output())
		}
		return v.agent.ping()
	})
	v.Run("mount", "-t", "ext4", "-o", "ro", "/dev/vdb", "/mnt")
}

func (v *VM) commandLine() []string {
	kernelArgs := fmt.Sprintf("console=%s hostname=%s systemd.hostname=%[2]s net.ifnames=0 mitigations=off no_timer_check", consoles[v.machine.Arch], v.Name)
	return slices.Concat(emulators[v.machine.Arch], []string{
		"-nodefaults", "-display", "none", "-serial", "file:/dev/stdout", "-accel", "tcg,tb-size=1024", "-m", strconv.Itoa(v.machine.MemoryMiB),
		"-kernel", v.built("kernel"), "-initrd", v.built("initrd"), "-append", kernelArgs,
		"-drive", "if=virtio,format=qcow2,file=" + vmDisk,
		"-drive", "if=virtio,format=raw,readonly=on,file=" + vmFilesDisk,
		"-netdev", "tap,id=eth0,ifname=tap,script=no,downscript=no",
		"-device", "virtio-net-pci,netdev=eth0,romfile=,mac=" + hardwareAddress(v.Name+"guest").String(),
		"-device", "virtio-rng-pci", "-device", "virtio-serial-pci",
		"-chardev", "socket,id=agent,server=on,wait=off,path=" + vmAgent,
		"-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0",
	})
}

// Cut cuts the power. Whatever the machine's kernel has not written to its disk is lost.
func (v *VM) Cut() {
	v.board.Freeze() // or it would go on writing while it is unplugged
	v.board.Crash()
}

// AwaitOff waits for a machine that was told to shut down.
func (v *VM) AwaitOff() {
	v.Helper()
	v.Eventually("the power to go off", func() error {
		if pids := v.board.PIDs(emulators[v.machine.Arch][0]); len(pids) > 0 {
			return fmt.Errorf("qemu runs as %v", pids)
		}
		return nil
	})
	v.board.Crash()
}

// Patch moves the machine's cable to another switch.
func (v *VM) Patch(lan string) { v.board.Patch("eth0", lan) }

// Renumber replaces eth0's address, and routes through the first address of its subnet.
func (v *VM) Renumber(address string) {
	v.Helper()
	_, err := v.Feed("link set eth0 up\n"+renumbering("eth0", address, Gateway(address)), "ip", "-4", "-batch", "-")
	v.Must(err)
}

// Feed runs a command with this input, and returns its output. The command may start with NAME=VALUE words.
func (v *VM) Feed(input string, args ...string) (string, error) {
	output, err := v.agent.run(input, args)
	if err != nil {
		err = fmt.Errorf("%s: %s: %w", v.Name, strings.Join(args, " "), err)
	}
	return strings.TrimSpace(output), err
}

// Try runs a command, and returns its output.
func (v *VM) Try(args ...string) (string, error) { return v.Feed("", args...) }

// Run runs a command that has to succeed.
func (v *VM) Run(args ...string) string {
	v.Helper()
	output, err := v.Try(args...)
	v.Must(err)
	return output
}

// Write puts a file on the machine.
func (v *VM) Write(path, text string) {
	v.Helper()
	_, err := v.Feed(text, "sh", "-c", `mkdir -p "${0%/*}" && cat >"$0"`, path)
	v.Must(err)
}

// Eventually waits until try succeeds, for as long as an emulated machine needs.
func (v *VM) Eventually(what string, try func() error) time.Duration {
	v.Helper()
	took, err := await(vmPatience, try)
	if err != nil {
		v.Fatalf("%s: after %s, still waiting for %s: %v", v.Name, vmPatience, what, err)
	}
	v.Logf("%s: waited %.0f s for %s", v.Name, took.Seconds(), what)
	return took
}
