package podprobe

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"rove/internal/base/datadir"
	"rove/internal/base/wellknown"
)

// leases is where host-local has a file for each address of rove's network that is taken.
var leases = filepath.Join(datadir.Runtime, "ipam", "rove")

// highestLease is the last address that host-local gives out of a /24. It starts from the other end.
const highestLease = 254

// lease takes an address from each range as host-local would, so that no pod has it or gets it. An owner gets the same again.
func lease(dir, owner string, ranges []netip.Prefix) (addrs []netip.Prefix, _ error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for _, pods := range ranges {
		addr, err := leaseFrom(dir, owner+"\r\n"+podInterface, pods)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, netip.PrefixFrom(addr, pods.Bits()))
	}
	return addrs, nil
}

func leaseFrom(dir, holder string, pods netip.Prefix) (netip.Addr, error) {
	var free []netip.Addr
	for n := uint32(highestLease); n > 1; n-- {
		addr := wellknown.Nth(pods, n)
		if !pods.Contains(addr.Next()) {
			continue // the range is smaller than a /24
		}
		held, err := os.ReadFile(filepath.Join(dir, addr.String()))
		if string(held) == holder {
			return addr, nil
		}
		if errors.Is(err, fs.ErrNotExist) {
			free = append(free, addr)
		}
	}
	for _, addr := range free {
		if err := create(filepath.Join(dir, addr.String()), holder); !errors.Is(err, fs.ErrExist) {
			return addr, err
		}
	}
	return netip.Addr{}, fmt.Errorf("pods have every address of %s", pods)
}

func create(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
