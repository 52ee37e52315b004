// Package cluster is what a cluster knows about itself: its record, its roster, its state, and the membership
// certificates by which members know each other. It only decides: no file, network or clock.
package cluster

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"rove/internal/cluster/pki"
	"rove/internal/cluster/token"
)

// ID names a cluster. It is the beginning of its first CA's digest, as a token shows it.
type ID string

// IDOf returns the ID of the cluster whose CA has this digest.
func IDOf(digest string) ID { return ID(digest[:min(12, len(digest))]) }

// CAs are kept apart so that a certificate for one purpose is worth nothing for another.
type CAs struct {
	// Serving is the cluster CA: tokens pin it, and it signs membership certificates.
	Serving    pki.CA `json:"serving"`
	Client     pki.CA `json:"client"`
	Etcd       pki.CA `json:"etcd"`
	FrontProxy pki.CA `json:"frontProxy"`
}

// Record holds a cluster's secrets and settings. Only servers see it.
type Record struct {
	// Cluster is empty in a record from before it was kept. See ID.
	Cluster ID `json:"cluster,omitempty"`
	// Epoch rises when a cluster is rebuilt, to fence the servers from before.
	Epoch    uint64   `json:"epoch"`
	Settings Settings `json:"settings"`
	CAs      CAs      `json:"authorities"`

	ServiceAccountKey string `json:"serviceAccountKey"`
	// SecretsKey encrypts Secrets at rest.
	SecretsKey []byte `json:"secretsKey"`
	BeaconKey  []byte `json:"beaconKey"`
	// DataKey seals the record and the roster in the datastore.
	DataKey []byte `json:"dataKey"`

	ServerSecret string `json:"serverSecret"`
	AgentSecret  string `json:"agentSecret"`
	// FormerSecrets are the server tokens that were rotated away, the oldest first.
	FormerSecrets []string `json:"formerSecrets,omitempty"`
	// CopyOf is the cluster from whose snapshot an isolated restore made this one.
	CopyOf ID `json:"copyOf,omitempty"`

	unknown unknownFields
}

// NewRecord makes the record of a new cluster. An empty secret is generated.
func NewRecord(stated Settings, serverSecret, agentSecret string) (Record, error) {
	r := Record{
		Epoch:        1,
		Settings:     stated.WithDefaults().withNodeBits(),
		SecretsKey:   randomKey(),
		BeaconKey:    randomKey(),
		DataKey:      randomKey(),
		ServerSecret: serverSecret,
		AgentSecret:  agentSecret,
	}
	if err := r.Settings.Validate(); err != nil {
		return Record{}, err
	}
	for _, secret := range []*string{&r.ServerSecret, &r.AgentSecret} {
		if *secret == "" {
			*secret = token.NewSecret()
		}
	}
	for name, ca := range r.CAs.byName() {
		var err error
		if *ca, err = pki.NewCA("rove " + name + " CA"); err != nil {
			return Record{}, err
		}
	}
	r.Cluster = r.ID()
	// RSA, because not every outside verifier of service-account tokens takes anything else.
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Record{}, err
	}
	r.ServiceAccountKey = string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	return r, nil
}

func (a *CAs) byName() map[string]*pki.CA {
	return map[string]*pki.CA{"serving": &a.Serving, "client": &a.Client, "etcd": &a.Etcd, "front-proxy": &a.FrontProxy}
}

// Validate reports what a record that was read from somewhere lacks.
func (r Record) Validate() error {
	for name, ca := range r.CAs.byName() {
		if ca.IsZero() {
			return fmt.Errorf("it has no %s CA", name)
		}
	}
	for _, key := range [][]byte{r.SecretsKey, r.BeaconKey, r.DataKey} {
		if len(key) != keySize {
			return errors.New("one of its keys is missing")
		}
	}
	if r.ServiceAccountKey == "" || r.ServerSecret == "" || r.AgentSecret == "" {
		return errors.New("one of its secrets is missing")
	}
	return r.Trust().Validate()
}

// NextEpoch returns an epoch above this one and, by the clock, above that of any rebuild that this record
// never saw.
// It counts minutes since 2026, which keeps the revisions that follow from it exact as floating point too.
func NextEpoch(after uint64, now time.Time) uint64 {
	return max(after+1, uint64(max(0, now.Sub(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))/time.Minute)))
}

// ID returns the cluster's ID.
func (r Record) ID() ID { return Trust{Cluster: r.Cluster, CA: r.CAs.Serving.Certificate}.ID() }

// Token pins secret to this cluster.
func (r Record) Token(secret string) token.Token {
	return token.Token{Pin: r.CAs.Serving.Certificate.Digest(), Secret: secret}
}

// Trust returns the part of the record that agents get too.
func (r Record) Trust() Trust {
	return Trust{
		Cluster:   r.Cluster,
		CA:        r.CAs.Serving.Certificate,
		ClientCA:  r.CAs.Client.Certificate,
		BeaconKey: r.BeaconKey,
		Settings:  r.Settings,
	}
}

const keySize = 32

func randomKey() []byte {
	key := make([]byte, keySize)
	rand.Read(key)
	return key
}
