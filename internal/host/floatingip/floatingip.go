// Package floatingip puts floating addresses on the host's interfaces, and speaks for them by ARP and NDP.
package floatingip

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/fsutil"
	"rove/internal/base/wellknown"
	"rove/internal/host/netmon"
)

// Place is an address on an interface.
type Place struct {
	Interface string     `json:"interface"`
	Addr      netip.Addr `json:"address"`
}

// ForEver is the lease of an address that the kernel never takes away.
const ForEver = math.MaxUint32 * time.Second

// Kernel is this host. It deletes only the addresses that it has added, in this process or an earlier one.
type Kernel struct {
	// Ledger is the file that lists those.
	Ledger string
}

// Added returns the addresses that may be on the host.
func (k Kernel) Added() []Place {
	added, _ := fsutil.Load[[]Place](k.Ledger) // without it, nothing is deleted
	return added
}

// Lease adds an address, or renews it. The kernel takes it away after so long, even if this process is frozen.
func (k Kernel) Lease(p Place, lease time.Duration) error {
	if added := k.Added(); !slices.Contains(added, p) {
		if err := fsutil.Save(k.Ledger, append(added, p)); err != nil {
			return err
		}
	}
	link, err := netlink.LinkByName(p.Interface)
	if err != nil {
		return err
	}
	addr := p.netlink()
	addr.ValidLft = int(lease / time.Second)
	if err := netlink.AddrReplace(link, addr); err != nil {
		return fmt.Errorf("add %s to %s: %w", p.Addr, p.Interface, err)
	}
	return nil
}

// netlink returns the address in a form that is no source of the host's own traffic, and that netmon knows for floating.
func (p Place) netlink() *netlink.Addr {
	addr := &netlink.Addr{IPNet: netmon.IPNet(wellknown.Single(p.Addr)), Flags: unix.IFA_F_NOPREFIXROUTE, PreferedLft: 0}
	if p.Addr.Is6() {
		addr.Flags |= unix.IFA_F_NODAD
	}
	return addr
}

// Release takes an address away.
func (k Kernel) Release(p Place) error {
	added := k.Added()
	if !slices.Contains(added, p) {
		return nil
	}
	// The ledger may be from before a reboot, and the address the host's own by now.
	if link, absent := netlink.LinkByName(p.Interface); absent == nil && floatsOn(link, p.Addr) {
		if err := netlink.AddrDel(link, p.netlink()); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return fmt.Errorf("take %s from %s: %w", p.Addr, p.Interface, err)
		}
	}
	return fsutil.Save(k.Ledger, slices.DeleteFunc(added, func(other Place) bool { return other == p }))
}

// floatsOn errs on the side of yes, since an address that was left would be answered for twice.
func floatsOn(link netlink.Link, addr netip.Addr) bool {
	held, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	return err != nil || slices.ContainsFunc(held, func(a netlink.Addr) bool { return netmon.Addr(a.IP) == addr && netmon.Floats(a) })
}

// ReleaseAll takes every address away.
func (k Kernel) ReleaseAll() (err error) {
	for _, p := range k.Added() {
		err = errors.Join(err, k.Release(p))
	}
	return err
}
