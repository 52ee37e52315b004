// Package cri is rove's own use of containerd: building and importing images, and looking at pods with no API server.
package cri

import (
	"context"
	"sync"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/plugins/snapshots/overlay/overlayutils"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
)

// Namespace is the part of containerd that the kubelet uses.
const Namespace = "k8s.io"

// Runtime is a client of the node's containerd, which need not be running.
type Runtime struct {
	client      *containerd.Client
	pods        runtimeapi.RuntimeServiceClient
	snapshotter string
	// known holds the status of each running sandbox, by ID. What rove reads of it never changes.
	known map[string]*runtimeapi.PodSandboxStatus
	mu    sync.Mutex
}

// Connect returns a client that unpacks images for this snapshotter.
func Connect(snapshotter string) (*Runtime, error) {
	conn, err := grpc.NewClient("unix://"+datadir.ContainerdSocket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.1, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}))
	if err != nil {
		return nil, err
	}
	client, err := containerd.NewWithConn(conn)
	return &Runtime{client: client, pods: runtimeapi.NewRuntimeServiceClient(conn), snapshotter: snapshotter}, err
}

// Snapshotter returns the best one that works in root. Inside a container that is often not overlayfs.
func Snapshotter(root string) (string, error) {
	if err := fsutil.MakeDir(root, 0o700); err != nil {
		return "", err
	}
	if overlayutils.Supported(root) == nil {
		return "overlayfs", nil
	}
	return "native", nil
}

// Answers reports whether containerd is ready for the kubelet.
func (r *Runtime) Answers(ctx context.Context) error {
	_, err := r.pods.Version(ctx, &runtimeapi.VersionRequest{})
	return err
}
