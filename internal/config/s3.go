package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// BucketLookup is where a request to S3 names its bucket.
type BucketLookup string

// The kinds of lookup.
const (
	AutoLookup BucketLookup = "auto"
	DNSLookup  BucketLookup = "dns"
	PathLookup BucketLookup = "path"
)

// InSecret reports whether the bucket's settings are yet to be read from the ConfigSecret.
func (s S3) InSecret() bool { return s.Enabled && s.ConfigSecret != "" && s.Bucket == "" }

// ProxyURL returns what etcd-s3-proxy says, or nil.
func (s S3) ProxyURL() (*url.URL, error) {
	text, err := s.Proxy.Reveal()
	if err != nil {
		return nil, fmt.Errorf("etcd-s3-proxy: %w", err)
	}
	if text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme) {
		return nil, errors.New("etcd-s3-proxy: write a URL like http://proxy.example:3128")
	}
	return u, nil
}

// S3CAMapKey is the key of the ConfigSecret that names a ConfigMap of CAs.
const S3CAMapKey = "etcd-s3-endpoint-ca-name"

// WithS3Secret returns the config with the keys of its ConfigSecret in place of its own settings, and with more CAs to trust.
// No key names a file of the host's.
func (c Config) WithS3Secret(data map[string][]byte, cas []byte) (Config, error) {
	const caKey = "etcd-s3-endpoint-ca"
	c.S3.CAText = slices.Concat(data[caKey], []byte("\n"), cas)
	var flags []Flag
	for _, key := range slices.Sorted(maps.Keys(data)) {
		text := strings.TrimSpace(string(data[key]))
		if text == "" || key == caKey || key == S3CAMapKey {
			continue
		}
		name, err := Lookup(key)
		if err != nil {
			return c, err
		}
		if key != name.Setting.Name || !strings.HasPrefix(key, "etcd-s3-") || key == "etcd-s3-config-secret" {
			return c, fmt.Errorf("it cannot hold the key %s", key)
		}
		flags = append(flags, Flag{key, text})
	}
	c, err := c.With(flags)
	if err == nil && c.S3.Bucket == "" {
		err = errors.New("it has no key etcd-s3-bucket")
	}
	return c, err
}
