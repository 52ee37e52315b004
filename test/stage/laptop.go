package stage

import (
	"errors"
	"strings"

	"rove/test/lab"
)

// Laptop is a host that is no member. Its user is not root, and has stock kubectl and the small rove.
type Laptop struct{ *Node }

const laptopHome = "/var/tmp/home"

// NewLaptop boots one. If an address is given, it is on the switch "lan".
func NewLaptop(l *lab.Lab, address string) Laptop {
	l.Helper()
	n := &Node{Host: l.Host("laptop")}
	if address != "" {
		n.Connect("lan", address)
	}
	n.Run("sh", "-ec", `
		mkdir -p $0/bin $0/.kube
		cp /run/lab/bin/rove-client $0/bin/rove
		ln -s /run/lab/bin/kubectl /run/lab/bin/helm /run/lab/bin/k9s $0/bin
		chown -R 1000 $0`, laptopHome)
	return Laptop{n}
}

// Use makes a kubeconfig the user's own.
func (l Laptop) Use(kubeconfig string) { l.Write(laptopHome+"/.kube/config", kubeconfig) }

// AsUser returns the command line that runs a command as the user.
func (Laptop) AsUser(command ...string) []string {
	return append([]string{"setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "env", "HOME=" + laptopHome, "PATH=" + laptopHome + "/bin:/usr/bin"}, command...)
}

// Ask runs a command as the user.
func (l Laptop) Ask(command ...string) (string, error) { return l.Try(l.AsUser(command...)...) }

// StartResolved runs Debian's systemd-resolved with mDNS on eth0, and makes it the host's resolver.
func (n *Node) StartResolved() *lab.Process {
	n.Helper()
	n.Run("sh", "-ec", `
		mkdir -p /var/tmp/resolved /etc/systemd /run/systemd/resolve/netif
		cd /var/tmp/resolved
		for deb in /run/lab/bin/resolved/*.deb; do dpkg-deb --extract $deb .; done
		cp -a usr/lib/*-linux-gnu /usr/lib
		cp $(find . -type f -name systemd-resolved -perm -100) /usr/sbin
		grep -q ^systemd-resolve: /etc/passwd || echo 'systemd-resolve:x:971:971::/:/bin/false' >>/etc/passwd
		printf '[Resolve]\nMulticastDNS=yes\nLLMNR=no\nFallbackDNS=\n' >/etc/systemd/resolved.conf
		echo MDNS=yes >/run/systemd/resolve/netif/$(cat /sys/class/net/eth0/ifindex)
		chown -R systemd-resolve: /run/systemd/resolve
		echo 'nameserver 127.0.0.53' >/etc/resolv.conf`)
	resolved := n.Host.Start("SYSTEMD_LOG_TARGET=console", "systemd-resolved")
	n.Eventually("systemd-resolved", func() error {
		if resolved.Exited() {
			n.Fatalf("systemd-resolved has exited:\n%s", resolved.Output())
		}
		_, err := n.Try("sh", "-c", "ss -lun | grep :5353")
		return err
	})
	return resolved
}

// StartAvahi makes Debian's avahi, with nss-mdns, the host's resolver of .local names.
func (n *Node) StartAvahi() *lab.Process {
	n.Helper()
	n.Run("sh", "-ec", `
		mkdir -p /var/tmp/avahi /etc/avahi/services
		cd /var/tmp/avahi
		for deb in /run/lab/bin/avahi/*.deb; do dpkg-deb --extract $deb .; done
		for lib in lib usr/lib; do if [ -d $lib/*-linux-gnu ]; then cp -an $lib/*-linux-gnu /usr/lib; fi; done
		cp usr/sbin/avahi-daemon /usr/sbin
		echo 'avahi:x:970:970::/run/avahi-daemon:/bin/false' >>/etc/passwd
		echo 'avahi:x:970:' >>/etc/group
		echo 'hosts: files mdns4_minimal [NOTFOUND=return] dns' >/etc/nsswitch.conf
		printf '[server]\nenable-dbus=no\nallow-interfaces=eth0\n' >/etc/avahi/avahi-daemon.conf`)
	avahi := n.Host.Start("avahi-daemon", "--no-drop-root", "--no-chroot", "--no-rlimits")
	n.Eventually("avahi", func() error {
		if output := avahi.Output(); !strings.Contains(output, "Server startup complete") {
			return errors.New(output)
		}
		return nil
	})
	return avahi
}
