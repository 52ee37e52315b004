package kube

import (
	"context"
	"fmt"
	"sync/atomic"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RenewalAlarm records one Event on a Node for each run of failures to renew its certificates.
type RenewalAlarm struct {
	Node string
	// APIReady reports whether an Event could be recorded now.
	APIReady func() bool

	raised atomic.Bool
}

// Note takes the result of a renewal. client is nil while there is none.
func (a *RenewalAlarm) Note(ctx context.Context, client *Client, result error) {
	if result == nil {
		a.raised.Store(false)
		return
	}
	if client == nil || !a.APIReady() || a.raised.Load() {
		return
	}
	event := NodeWarning(a.Node, "CertificateRenewalFailed", fmt.Sprintf("A certificate of %s could not be renewed: %v", a.Node, result))
	a.raised.Store(event.Record(ctx, client) == nil)
}

// NodeWarning returns an Event that names its Node as the kubelet does.
func NodeWarning(node, reason, message string) Event {
	return Event{Kind: CoreKind("Node"), Of: &meta.ObjectMeta{Name: node, UID: types.UID(node)}, Warning: true, Reason: reason, Message: message}
}
