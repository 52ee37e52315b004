package coredns

import (
	"context"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin/kubernetes"
	"github.com/coredns/coredns/plugin/kubernetes/object"
	core "k8s.io/api/core/v1"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
)

const (
	// liveWait is how long the API has to answer before what is on disk, which is older, is served instead.
	liveWait  = 2 * time.Second
	saveEvery = 3 * time.Second
)

// The directive "lastknown FILE" keeps the kubernetes plugin's Services in a file, and has the plugin answer from that
// until it has heard from the API. It has to start before that plugin does.
func init() {
	const name = "lastknown"
	dnsserver.Directives = slices.Insert(dnsserver.Directives, slices.Index(dnsserver.Directives, "kubernetes"), name)
	caddy.RegisterPlugin(name, caddy.Plugin{ServerType: "dns", Action: setupLastKnown})
}

func setupLastKnown(c *caddy.Controller) error {
	var path string
	if !c.Next() || !c.Args(&path) {
		return c.ArgErr()
	}
	ctx, stop := context.WithCancel(context.Background())
	c.OnShutdown(func() error {
		stop()
		return nil
	})
	c.OnStartup(func() error {
		plugin, found := dnsserver.GetConfig(c).Handler("kubernetes").(*kubernetes.Kubernetes)
		if !found {
			return c.Err("lastknown needs the kubernetes plugin")
		}
		saved, _ := fsutil.Load[records](path) // the API has all of it, so a damaged file is no error
		l := &lastKnown{caches: plugin.APIConn, saved: saved, began: time.Now()}
		plugin.APIConn = l
		go l.keepSaving(ctx, path)
		return nil
	})
	return nil
}

// caches is the kubernetes plugin's view of the API, whose type it does not export.
type caches interface {
	ServiceList() []*object.Service
	EndpointsList() []*object.Endpoints
	ServiceImportList() []*object.ServiceImport
	SvcIndex(string) []*object.Service
	SvcIndexReverse(string) []*object.Service
	SvcExtIndexReverse(string) []*object.Service
	SvcImportIndex(string) []*object.ServiceImport
	PodIndex(string) []*object.Pod
	EpIndex(string) []*object.Endpoints
	EpIndexReverse(string) []*object.Endpoints
	McEpIndex(string) []*object.MultiClusterEndpoints
	GetNodeByName(context.Context, string) (*core.Node, error)
	GetNamespaceByName(string) (*object.Namespace, error)
	Run()
	HasSynced() bool
	Stop() error
	Modified(kubernetes.ModifiedMode) int64
}

// records are what names resolve by. Only a headless Service needs its endpoints.
type records struct {
	Services  []*object.Service   `json:"services"`
	Endpoints []*object.Endpoints `json:"endpoints"`
}

// lastKnown answers from saved until the caches are filled.
type lastKnown struct {
	caches
	saved records
	began time.Time
}

func (l *lastKnown) HasSynced() bool {
	return l.caches.HasSynced() || l.saved.Services != nil && time.Since(l.began) > liveWait
}

func (l *lastKnown) SvcIndex(index string) []*object.Service {
	if l.caches.HasSynced() {
		return l.caches.SvcIndex(index)
	}
	return where(l.saved.Services, func(s *object.Service) bool { return s.Index == index })
}

func (l *lastKnown) SvcIndexReverse(address string) []*object.Service {
	if l.caches.HasSynced() {
		return l.caches.SvcIndexReverse(address)
	}
	return where(l.saved.Services, func(s *object.Service) bool { return slices.Contains(s.ClusterIPs, address) })
}

func (l *lastKnown) EpIndex(index string) []*object.Endpoints {
	if l.caches.HasSynced() {
		return l.caches.EpIndex(index)
	}
	return where(l.saved.Endpoints, func(e *object.Endpoints) bool { return e.Index == index })
}

func (l *lastKnown) GetNamespaceByName(name string) (*object.Namespace, error) {
	if l.caches.HasSynced() {
		return l.caches.GetNamespaceByName(name)
	}
	return &object.Namespace{Name: name}, nil
}

func where[T any](all []T, keep func(T) bool) (kept []T) {
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (l *lastKnown) keepSaving(ctx context.Context, path string) {
	var saved int64
	for ; ctx.Err() == nil; observe.Sleep(ctx, saveEvery) {
		modified := l.Modified(kubernetes.ModifiedInternal)
		if !l.caches.HasSynced() || modified == saved {
			continue
		}
		// The time is in whole seconds, so more may change within it.
		settled := modified != time.Now().Unix()
		if err := fsutil.Save(path, recordsOf(l.caches)); err != nil {
			log.Printf("[WARNING] lastknown: %v", err)
		} else if settled {
			saved = modified
		}
	}
}

// recordsOf leaves out versions, and sorts, so that the file is written only when an answer changes.
func recordsOf(c caches) (r records) {
	for _, cached := range c.ServiceList() {
		service := *cached
		service.Version = ""
		r.Services = append(r.Services, &service)
		if !service.Headless() {
			continue
		}
		for _, cached := range c.EpIndex(service.Index) {
			endpoints := *cached
			endpoints.Version = ""
			r.Endpoints = append(r.Endpoints, &endpoints)
		}
	}
	slices.SortFunc(r.Services, func(a, b *object.Service) int { return strings.Compare(a.Index, b.Index) })
	slices.SortFunc(r.Endpoints, func(a, b *object.Endpoints) int { return strings.Compare(a.Index+"/"+a.Name, b.Index+"/"+b.Name) })
	return r
}
