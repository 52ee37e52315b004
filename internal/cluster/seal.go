package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"fmt"

	"rove/internal/cluster/token"
)

// sealFormat is the version of what the datastore holds.
const sealFormat = 1

// envelope is a document as the datastore holds it.
type envelope struct {
	Format  int    `json:"format"`
	Cluster ID     `json:"cluster"`
	Epoch   uint64 `json:"epoch"`
	// WrappedKey, in a record's envelope, is the data key sealed under the server token.
	WrappedKey []byte `json:"wrappedKey,omitempty"`
	Sealed     []byte `json:"sealed"`
}

// Seal encodes the record for the datastore, from which the server token alone can recover it.
func (r Record) Seal() ([]byte, error) {
	wrapped, err := encrypt(wrappingKey(r.ServerSecret), "data key", r.DataKey)
	if err != nil {
		return nil, err
	}
	return seal(r, "record", r, wrapped)
}

// OpenRecord decodes a sealed record with the server token.
func OpenRecord(sealed []byte, t token.Token) (Record, error) {
	e, err := readEnvelope(sealed)
	if err != nil {
		return Record{}, err
	}
	if t.Pin != "" && IDOf(t.Pin) != e.Cluster {
		return Record{}, Refuse(OtherCluster, "the datastore holds cluster %s, but the token is for cluster %s", e.Cluster, IDOf(t.Pin))
	}
	dataKey, err := decrypt(wrappingKey(t.Secret), "data key", e.WrappedKey)
	if err != nil {
		return Record{}, Refuse(WrongToken, "the datastore holds cluster %s, and this token is not its server token", e.Cluster)
	}
	return open[Record](dataKey, "record", e)
}

// OpenRecord decodes another version of this cluster's record.
func (r Record) OpenRecord(sealed []byte) (Record, error) {
	return Open[Record](r, "record", sealed)
}

// SealRoster encodes this cluster's roster for the datastore.
func (r Record) SealRoster(roster Roster) ([]byte, error) { return seal(r, "roster", roster, nil) }

// OpenRoster decodes what SealRoster made.
func (r Record) OpenRoster(sealed []byte) (Roster, error) {
	return Open[Roster](r, "roster", sealed)
}

// SealState encodes this cluster's state for the datastore.
func (r Record) SealState(state SignedState) ([]byte, error) { return seal(r, "state", state, nil) }

// OpenState decodes what SealState made.
func (r Record) OpenState(sealed []byte) (SignedState, error) {
	return Open[SignedState](r, "state", sealed)
}

func seal[T any](r Record, kind string, v T, wrappedKey []byte) ([]byte, error) {
	plain, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	sealed, err := encrypt(r.DataKey, kind, plain)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{Format: sealFormat, Cluster: r.ID(), Epoch: r.Epoch, WrappedKey: wrappedKey, Sealed: sealed})
}

// Seal encodes something else of this cluster's.
func Seal[T any](r Record, kind string, v T) ([]byte, error) { return seal(r, kind, v, nil) }

// Owner returns whose a sealed value says that it is, which needs no key.
func Owner(sealed []byte) (ID, uint64, error) {
	e, err := readEnvelope(sealed)
	return e.Cluster, e.Epoch, err
}

// Open decodes what this cluster has sealed, in the record's own epoch.
func Open[T any](r Record, kind string, sealed []byte) (zero T, err error) {
	e, err := readEnvelope(sealed)
	if err != nil {
		return zero, err
	}
	if e.Cluster != r.ID() {
		return zero, Refuse(OtherCluster, "the datastore holds cluster %s, but this data directory belongs to cluster %s", e.Cluster, r.ID())
	}
	if e.Epoch > r.Epoch {
		return zero, Refuse(Removed, "the datastore holds this cluster, but this server is from before that was restored")
	}
	if e.Epoch < r.Epoch {
		return zero, Refuse(OtherCluster, "the datastore holds cluster %s as it was before a restore, and this data directory is from after it", e.Cluster)
	}
	return open[T](r.DataKey, kind, e)
}

func open[T any](dataKey []byte, kind string, e envelope) (v T, err error) {
	plain, err := decrypt(dataKey, kind, e.Sealed)
	if err != nil {
		return v, fmt.Errorf("the datastore's %s is damaged: %w", kind, err)
	}
	return v, json.Unmarshal(plain, &v)
}

func readEnvelope(data []byte) (e envelope, err error) {
	if err := json.Unmarshal(data, &e); err != nil {
		return e, fmt.Errorf("the datastore holds something that rove did not write: %w", err)
	}
	if e.Format > sealFormat {
		return e, errors.New("a newer rove has written to the datastore; run that version")
	}
	return e, nil
}

func wrappingKey(serverSecret string) []byte {
	return token.Derive(serverSecret).Prove([]byte("wrap the data key"))
}

func encrypt(key []byte, kind string, plain []byte) ([]byte, error) {
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, []byte(kind)), nil
}

func decrypt(key []byte, kind string, sealed []byte) ([]byte, error) {
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, sealed, []byte(kind))
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
