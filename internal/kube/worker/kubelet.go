package worker

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"rove/internal/base/observe"
	"rove/internal/base/programs"
)

// Pods is what the kubelet's supervision asks of the container runtime.
type Pods interface {
	Answers(context.Context) error
	HasHostNetworkPods(context.Context) (bool, error)
}

// Kubelet runs the kubelet.
type Kubelet struct {
	Restarter
	Runtime Pods
	// Prepared must all be true before a pod may start: images, the pod network and its policies.
	Prepared []observe.Reader[bool]
	// StateDir is the kubelet's own folder.
	StateDir string
}

// Run runs it until ctx ends.
func (k Kubelet) Run(ctx context.Context) {
	k.run(ctx, programs.Kubelet, k.Node.KubeletArgs(), k.needs, k.mayRestart)
}

func (k Kubelet) needs(ctx context.Context) error {
	for _, prepared := range k.Prepared {
		if !prepared.Get() {
			return errors.New("waiting for images, the pod network and its policies")
		}
	}
	return errors.Join(k.Runtime.Answers(ctx), k.dropTornCheckpoints())
}

// mayRestart agrees at once if there are host-network pods: a running kubelet would probe them at the old address,
// and kill them. With none, it is better left to look after its pods until a server has heard of the move.
func (k Kubelet) mayRestart(ctx context.Context) error {
	if exposed, _ := k.Runtime.HasHostNetworkPods(ctx); exposed {
		return nil
	}
	return k.Registered(ctx)
}

// dropTornCheckpoints deletes those of the kubelet's notes that a power cut has torn. It would not start on them,
// and its own advice is the same.
func (k Kubelet) dropTornCheckpoints() (err error) {
	paths, _ := filepath.Glob(filepath.Join(k.StateDir, "*_state"))
	for _, path := range paths {
		if text, readErr := os.ReadFile(path); readErr == nil && !json.Valid(text) {
			k.Log.Warn("deleting a damaged checkpoint of the kubelet's", "path", path)
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
