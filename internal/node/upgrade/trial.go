// Package upgrade replaces rove on every node. A Coordinator on the servers gives nodes their turns, an Installer on each
// node stages the new binary, and a Guard, which is the old binary, tries it.
package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/node/upgrade/program"
	"rove/internal/node/upgrade/rollout"
	"rove/internal/store/blobs"
)

// This describes the running binary.
func This() program.Description {
	return program.Description{Build: version.This(), Format: datadir.Format, Stores: version.OwnStores()}
}

// Describe is the program.Describer.
func Describe() (exitStatus int) {
	if json.NewEncoder(os.Stdout).Encode(This()) != nil {
		return 1
	}
	return 0
}

// Files holds the binaries that a node has been sent.
func Files(dir datadir.Dir) blobs.Folder { return blobs.Folder(dir.Node("upgrade")) }

func trialFile(dir datadir.Dir) string { return dir.Node("trial.json") }

// trial is a node's latest try of a build. The old build and the new both read it, so fields are only ever added.
type trial struct {
	rollout.Outcome
	// Node tells a disk that has since been restored.
	Node  identity.ID `json:"node"`
	Agent bool        `json:"agent,omitempty"`
	From  build       `json:"from"`
	To    build       `json:"to"`
	// Seconds is how long the build has to be ready.
	Seconds int `json:"seconds"`
	// Boots is the node's count of starts before the trial, and Starts how often the trial has begun.
	Boots  uint64 `json:"boots"`
	Starts int    `json:"starts,omitempty"`
}

type build struct {
	program.Description
	Program cluster.Digest `json:"program"`
}

func (t trial) end(dir datadir.Dir, phase rollout.Phase, reason string) error {
	t.Phase = phase
	t.Reason = fmt.Sprintf("%.2000s", reason)
	return fsutil.Save(trialFile(dir), t)
}

// writer returns what has to be assumed of the build that last wrote the data directory. What cannot be read counts
// against going back.
func (t trial) writer(dir datadir.Dir) program.Description {
	writer := t.To.Description
	if boots, err := identity.Boots(dir.Node()); err == nil && boots == t.Boots {
		writer = t.From.Description // the new build ended before it started any component
	}
	// A server notes a build only just before that one's API server may write.
	if last, err := fsutil.Load[version.Build](dir.LastBuild()); err == nil {
		writer.Build = last
	}
	if t.Agent {
		writer.Build = t.From.Build // Kubernetes's objects are on servers
	}
	text, _ := os.ReadFile(dir.FormatFile())
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		format = t.To.Format
	}
	writer.Format = max(writer.Format, format)
	return writer
}

// wayBack returns why the old build must not open the data directory as it is now.
func (t trial) wayBack(dir datadir.Dir) error { return t.From.Opens(t.writer(dir)) }

// binary is the path of the installed rove.
type binary string

// staged is beside it: on a disk that runs programs, and one rename away.
func (b binary) staged() string {
	folder, name := filepath.Split(string(b))
	return filepath.Join(folder, "."+name+"-next", name)
}

func (b binary) unstage() error { return fsutil.Remove(filepath.Dir(b.staged())) }

// adopt makes the staged binary the installed one.
func (b binary) adopt() error {
	if err := fsutil.Rename(b.staged(), string(b)); err != nil {
		return err
	}
	return b.unstage()
}

func digestOf(path string) (cluster.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digester := cluster.NewDigester()
	_, err = io.Copy(digester, file)
	return digester.Blob().Digest, err
}

// intact returns why the staged binary is not this program.
func (b binary) intact(want cluster.Digest) error {
	digest, err := digestOf(b.staged())
	if errors.Is(err, os.ErrNotExist) || err == nil && digest != want {
		return fmt.Errorf("%s is missing or damaged", b.staged())
	}
	return err
}
