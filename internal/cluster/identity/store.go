package identity

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
)

const (
	keyFile   = "key.pem"
	bootsFile = "boots.json"
	fenceFile = "fenced"

	startOver = "restore it from a backup, or join as a new node: run rove node remove NAME on a server, and rove reset --identity here"
)

// Self is a running node.
type Self struct {
	Key     Key
	Lineage Lineage
}

// Start loads the identity kept in dir, making one if there is none, and durably counts this start.
func Start(dir string) (Self, error) {
	if reason, err := os.ReadFile(filepath.Join(dir, fenceFile)); err == nil {
		return Self{}, errors.New(string(reason))
	}
	return StartFenced(dir)
}

// StartFenced is Start for a process that talks to no member, and so may run on a fenced disk.
func StartFenced(dir string) (Self, error) {
	bootsPath := filepath.Join(dir, bootsFile)
	key, err := loadKey(filepath.Join(dir, keyFile), !fsutil.Exists(bootsPath))
	if err != nil {
		return Self{}, fault.Errorf("this node's key: %w", err).Remedy(startOver)
	}
	lineage, err := fsutil.Load[Lineage](bootsPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Self{}, fault.Errorf("this node's count of starts: %w", err).Remedy(startOver)
	}
	self := Self{Key: key, Lineage: lineage.Next()}
	return self, fsutil.Save(bootsPath, self.Lineage)
}

// NoteUptime durably adds this start's time so far to what the next start inherits.
func (s Self) NoteUptime(dir string, uptime time.Duration) error {
	lineage := s.Lineage
	lineage.Ran += uptime
	return fsutil.Save(filepath.Join(dir, bootsFile), lineage)
}

// Fence makes every later Start in dir fail for this reason.
func Fence(dir string, reason error) error {
	return fsutil.Write(filepath.Join(dir, fenceFile), []byte(reason.Error()), fsutil.Private)
}

// Fenced reports whether the cluster is done with the node in dir.
func Fenced(dir string) bool { return fsutil.Exists(filepath.Join(dir, fenceFile)) }

func loadKey(path string, firstStart bool) (Key, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && firstStart {
		return createKey(path)
	} else if err != nil {
		return Key{}, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return Key{key}, nil
		}
	}
	return Key{}, fmt.Errorf("%s is damaged", path)
}

func createKey(path string) (Key, error) {
	key := NewKey()
	return key, saveKey(path, key)
}

func saveKey(path string, key Key) error {
	der, err := x509.MarshalPKCS8PrivateKey(key.PrivateKey)
	if err != nil {
		return err
	}
	return fsutil.Write(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), fsutil.Private)
}

// Boots returns how often the node in dir has started.
func Boots(dir string) (uint64, error) {
	lineage, err := fsutil.Load[Lineage](filepath.Join(dir, bootsFile))
	return lineage.Count, err
}
