package pki

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"slices"
	"time"
)

// Year is how long a certificate lasts. It is renewed with a third of that left.
const Year = 365 * 24 * time.Hour

// Leaf says what a certificate should claim. One with Hosts serves, and one that is a Client logs in.
type Leaf struct {
	Name   string
	Groups []string
	// Hosts are DNS names and IP addresses.
	Hosts  []string
	Client bool
	// Lifetime is zero for a Year.
	Lifetime time.Duration
}

// Issue returns a certificate for key, as PEM.
func (a CA) Issue(leaf Leaf, key *ecdsa.PublicKey, now time.Time) ([]byte, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: leaf.Name, Organization: leaf.Groups},
		NotBefore:   beginning,
		NotAfter:    now.Add(cmp.Or(leaf.Lifetime, Year)),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: leaf.usages(),
	}
	for _, host := range set(leaf.Hosts) {
		if addr, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, net.IP(addr.AsSlice()))
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.Certificate.x509, key, a.key)
	if err != nil {
		return nil, err
	}
	return encodeCertificate(der), nil
}

// Expiry returns when a bundle's certificate expires, or zero if the bundle is damaged.
func Expiry(bundle []byte) time.Time {
	certificate, _, err := parseBundle(bundle)
	if err != nil {
		return time.Time{}
	}
	return certificate.NotAfter
}

// Standing is how well a stored certificate serves.
type Standing int

// From worst to best.
const (
	// Unusable is missing, damaged, expired or from another CA.
	Unusable Standing = iota
	// Outdated works, but claims something else than is wanted or expires soon.
	Outdated
	Current
)

// Judge compares a bundle of certificate and key with what is wanted of it.
func (leaf Leaf) Judge(bundle []byte, issuer Certificate, now time.Time) Standing {
	have, _, err := parseBundle(bundle)
	if err != nil || have.CheckSignatureFrom(issuer.x509) != nil || now.After(have.NotAfter) {
		return Unusable
	}
	hosts := have.DNSNames
	for _, ip := range have.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	if have.Subject.CommonName == leaf.Name &&
		slices.Equal(set(have.Subject.Organization), set(leaf.Groups)) &&
		slices.Equal(set(hosts), set(leaf.Hosts)) &&
		slices.Equal(have.ExtKeyUsage, leaf.usages()) &&
		have.NotAfter.Sub(now) > cmp.Or(leaf.Lifetime, Year)/3 {
		return Current
	}
	return Outdated
}

func (leaf Leaf) usages() (usages []x509.ExtKeyUsage) {
	if len(leaf.Hosts) > 0 {
		usages = append(usages, x509.ExtKeyUsageServerAuth)
	}
	if leaf.Client {
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	return usages
}

func set(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
