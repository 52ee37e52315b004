package lab

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// fence keeps systemd off what the host shares with the machine: devices, /tmp, and the kernel's settings. It then
// gives it a few empty targets for units, and nothing else.
const fence = `set -e
mkdir /run/lab/dev
mount -t tmpfs -o mode=755 none /run/lab/dev
for device in null zero full random urandom tty kmsg; do cp -a /dev/$device /run/lab/dev/; done
touch /var/log/lab/console /run/lab/dev/console
mount --bind /var/log/lab/console /run/lab/dev/console
mount --rbind /run/lab/dev /dev
mount -t tmpfs none /tmp
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
mount -o remount,bind,ro /sys

if [ ! -d /etc/lab-units ]; then
	rm -rf /etc/systemd/system /usr/lib/systemd/system-generators
	mkdir -p /etc/systemd/system /etc/lab-units
	for target in sysinit basic network shutdown multi-user; do
		printf '[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\n' >/etc/lab-units/$target.target
	done
fi
`

// becomeSystemd does not return unless it fails.
func becomeSystemd() error {
	if output, err := exec.Command("sh", "-c", fence).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %q", err, output)
	}
	// The host still has to end when its input does. This signal has systemd halt at once.
	watch := exec.Command("sh", "-c", "cat >/dev/null; kill -47 1")
	watch.Stdin = os.Stdin
	if err := watch.Start(); err != nil {
		return err
	}
	fmt.Println("up")
	return syscall.Exec("/lib/systemd/systemd", []string{"systemd", "--unit=multi-user.target", "--log-target=console", "--default-standard-output=inherit"}, []string{
		"container=lab", "SYSTEMD_UNIT_PATH=/run/systemd/transient:/etc/systemd/system:/run/systemd/system:/etc/lab-units",
	})
}
