// Package kubetest is an API server in memory, for tests of controllers. Unlike client-go's fakes it speaks HTTP, and
// has discovery, resource versions, preconditions and finalizers. It validates and defaults nothing, and its
// server-side apply replaces the object.
package kubetest

import (
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"rove/internal/base/observe"
	"rove/internal/kube"
)

// Server holds objects by name, which is "nodes/a" or "secrets/default/a".
type Server struct {
	Client kube.Client
	t      testing.TB

	mu        sync.Mutex
	objects   map[string]*unstructured.Unstructured
	history   []change
	changed   observe.Signal
	writes    []string
	intercept func(request string) error
}

// New returns a server that holds these objects, each as YAML, until the test ends.
func New(t testing.TB, objects ...string) *Server {
	t.Helper()
	s := &Server{t: t, objects: map[string]*unstructured.Unstructured{}}
	listener := httptest.NewServer(s)
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	config := &rest.Config{Host: listener.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	s.Client = kube.Client{Interface: kubernetes.NewForConfigOrDie(config), Dynamic: dynamic.NewForConfigOrDie(config)}
	for _, text := range objects {
		s.Put(text)
	}
	return s
}

// Put stores an object as someone else would, in place of any of its name. Its apiVersion may be left out.
func (s *Server) Put(text string) {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		s.t.Fatalf("%s: %v", text, err)
	}
	i := slices.IndexFunc(resources, func(r resource) bool { return r.kind == object.GetKind() })
	if i < 0 {
		s.t.Fatalf("kubetest has no kind %q", object.GetKind())
	}
	object.SetAPIVersion(resources[i].version)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(target{resources[i], object.GetNamespace(), object.GetName()}, object)
}

// Get returns a copy of an object, or nil.
func (s *Server) Get(name string) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[name].DeepCopy()
}

// Field returns a part of an object as JSON, or "" if there is no such part.
func (s *Server) Field(name string, path ...string) string {
	object := s.Get(name)
	if object == nil {
		return ""
	}
	value, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	if !found {
		return ""
	}
	return string(encode(value))
}

// Writes returns the writes that clients have asked for since the last call, such as "DELETE nodes/a".
func (s *Server) Writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := s.writes
	s.writes = nil
	return writes
}

// Intercept has hook see each request, such as "GET nodes/a", before it is served. An error is the answer instead.
func (s *Server) Intercept(hook func(request string) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = hook
}

// Await fails the test unless holds is true soon.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// Go runs a controller, whose context must be the test's, and makes the test's end wait for it.
func Go(t testing.TB, run func()) {
	var running sync.WaitGroup
	running.Go(run)
	t.Cleanup(running.Wait)
}
