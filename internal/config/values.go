package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
)

// Seed is a place to look for servers.
type Seed struct {
	Host string
	// Port is zero if none was given.
	Port uint16
}

// Targets returns the host:port pairs to try.
func (s Seed) Targets() []string {
	switch s.Port {
	case 0:
		return []string{s.at(wellknown.DefaultAPIPort), s.at(443)}
	case rke2Port:
		return []string{s.at(wellknown.DefaultAPIPort), s.at(rke2Port)}
	}
	return []string{s.at(s.Port)}
}

// rke2Port is where RKE2's nodes join. Its servers, and so their load balancers, have 6443 as well.
const rke2Port = 9345

func (s Seed) at(port uint16) string { return net.JoinHostPort(s.Host, strconv.Itoa(int(port))) }

func (s Seed) String() string {
	u := url.URL{Scheme: "https", Host: strings.TrimSuffix(s.at(s.Port), ":0")}
	return u.String()
}

// ParseSeed reads a URL, host:port, or a host.
func ParseSeed(text string) (Seed, error) {
	if _, err := netip.ParseAddr(text); err == nil {
		host, err := parseSeedHost(text)
		return Seed{Host: host}, err
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || strings.Contains(u.Host, "*") {
		return Seed{}, errors.New("write https://HOST:6443, HOST:PORT or HOST")
	}
	var seed Seed
	if seed.Host, err = parseSeedHost(u.Hostname()); err == nil && u.Port() != "" {
		seed.Port, err = parsePort(u.Port())
	}
	return seed, err
}

var zoneName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// parseSeedHost also takes an IPv6 address with a zone, which no certificate could name.
func parseSeedHost(text string) (string, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Zone() == "" {
		return parseHost(text)
	}
	if !zoneName.MatchString(addr.Zone()) {
		return "", errors.New("write an interface's name after the %, as in fe80::1%eth0")
	}
	return addr.Unmap().String(), nil
}

// Range is a range of addresses, or a single one.
type Range struct{ netip.Prefix }

func (r Range) String() string {
	if r.IsSingleIP() {
		return r.Addr().String()
	}
	return r.Prefix.String()
}

func parseRange(text string) (Range, error) {
	if !strings.Contains(text, "/") {
		addr, err := parseAddress(text)
		return Range{wellknown.Single(addr)}, err
	}
	prefix, err := parseNetwork(text)
	return Range{prefix}, err
}

func parseNetwork(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return prefix, errors.New("write a range like 10.42.0.0/16 or fd00:42::/56")
	}
	return prefix.Masked(), nil
}

func parseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, errors.New("write an address like 192.0.2.7")
	}
	if !addr.IsGlobalUnicast() || addr.Zone() != "" {
		return addr, errors.New("no other machine could reach that address")
	}
	return addr.Unmap(), nil
}

func parseHost(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	// Private DNS names often have underscores, and certificates can carry them.
	plain := strings.ReplaceAll(strings.TrimPrefix(name, "*."), "_", "x")
	if len(validation.IsDNS1123Subdomain(plain)) > 0 {
		return "", errors.New("write a host name or an address, with no scheme or port")
	}
	return name, nil
}

func parseDomain(text string) (string, error) {
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", errors.New("write a domain like cluster.local")
	}
	return name, nil
}

func parseNodeName(text string) (string, error) {
	name := strings.ToLower(text)
	if err := cluster.CheckName(name); err != nil {
		return "", errors.New(cluster.AsRefusal(err).Detail)
	}
	return name, nil
}

// parseLabel takes a key alone for a label with an empty value, as the kubelet does.
func parseLabel(text string) (cluster.Label, error) {
	if !strings.Contains(text, "=") {
		text += "="
	}
	label, err := cluster.ParseLabel(text)
	if err != nil {
		return label, fmt.Errorf("write a label as key=value: %w", err)
	}
	return label, nil
}

func parseInterface(text string) (string, error) {
	if len(text) > 15 || strings.ContainsAny(text, "/ \t\n") {
		return "", errors.New("write an interface's name as ip link shows it")
	}
	return text, nil
}

func parsePath[T ~string](text string) (T, error) {
	if strings.ContainsAny(text, "\x00\r\n") {
		return "", errors.New("a path must be one line")
	}
	path, err := filepath.Abs(text)
	return T(path), err
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

func parsePortRange(text string) (string, error) {
	firstText, lastText, _ := strings.Cut(text, "-")
	first, firstErr := parsePort(firstText)
	last, lastErr := parsePort(lastText)
	if firstErr != nil || lastErr != nil || first > last {
		return "", errors.New("write a range of ports like 30000-32767")
	}
	return fmt.Sprintf("%d-%d", first, last), nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, errors.New("write the number of servers, such as 3")
	}
	return n, nil
}

// Mode is a file's permissions.
type Mode fs.FileMode

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

func parseMode(text string) (Mode, error) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
	if err != nil {
		return 0, errors.New("write a mode in octal, like 0640")
	}
	return Mode(mode), nil
}

// ParseBool reads the ways in which people write yes and no.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("write true or false")
}

var keyHash = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func parseKeyHash(text string) (string, error) {
	if hash := strings.ToLower(text); keyHash.MatchString(hash) {
		return hash, nil
	}
	return "", errors.New("write sha256: and 64 hex digits; rove status -o json on a server shows it as caCertHash")
}

func parseFlag(text string) (cluster.Flag, error) {
	yes, err := ParseBool(text)
	return cluster.Flag(strconv.FormatBool(yes)), err
}

// oneOf returns a parser of these words, in any letter case.
func oneOf[T ~string](words ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if word := T(strings.ToLower(text)); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("write one of %s", strings.Trim(fmt.Sprint(words), "[]"))
	}
}
