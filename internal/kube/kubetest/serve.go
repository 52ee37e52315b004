package kubetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"rove/internal/base/observe"
)

type resource struct {
	version, name, kind string
	namespaced          bool
}

var resources = []resource{
	{"v1", "nodes", "Node", false},
	{"v1", "namespaces", "Namespace", false},
	{"v1", "configmaps", "ConfigMap", true},
	{"v1", "endpoints", "Endpoints", true},
	{"v1", "events", "Event", true},
	{"v1", "pods", "Pod", true},
	{"v1", "secrets", "Secret", true},
	{"v1", "serviceaccounts", "ServiceAccount", true},
	{"v1", "services", "Service", true},
	{"v1", "persistentvolumeclaims", "PersistentVolumeClaim", true},
	{"v1", "persistentvolumes", "PersistentVolume", false},
	{"apps/v1", "deployments", "Deployment", true},
	{"apps/v1", "replicasets", "ReplicaSet", true},
	{"apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", false},
	{"apiregistration.k8s.io/v1", "apiservices", "APIService", false},
	{"networking.k8s.io/v1", "ingressclasses", "IngressClass", false},
	{"networking.k8s.io/v1", "ingresses", "Ingress", true},
	{"node.k8s.io/v1", "runtimeclasses", "RuntimeClass", false},
	{"storage.k8s.io/v1", "storageclasses", "StorageClass", false},
	{"discovery.k8s.io/v1", "endpointslices", "EndpointSlice", true},
	{"networking.k8s.io/v1", "networkpolicies", "NetworkPolicy", true},
	{"rbac.authorization.k8s.io/v1", "clusterroles", "ClusterRole", false},
	{"rbac.authorization.k8s.io/v1", "clusterrolebindings", "ClusterRoleBinding", false},
	{"helm.cattle.io/v1", "helmcharts", "HelmChart", true},
	{"helm.cattle.io/v1", "helmchartconfigs", "HelmChartConfig", true},
}

// target is an object, or with no name a collection.
type target struct {
	resource        resource
	namespace, name string
}

func (t target) String() string { return path.Join(t.resource.name, t.namespace, t.name) }

func (t target) holds(name string) bool { return strings.HasPrefix(name, t.String()+"/") }

func (t target) group() schema.GroupResource { return schema.GroupResource{Resource: t.resource.name} }

// change is a watch's event. Its resource version is its place in the history, from 1.
type change struct {
	Type   watch.EventType            `json:"type"`
	Object *unstructured.Unstructured `json:"object"`
	name   string
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	answer, err := s.serve(w, r)
	if err != nil {
		known, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			known = apierrors.NewInternalError(err)
		}
		status := known.Status()
		status.TypeMeta = meta.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(status.Code))
		answer = encode(status)
	}
	_, _ = w.Write(answer)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	version, rest := splitPath(r.URL.Path)
	if len(rest) == 0 {
		return discover(version)
	}
	t, err := locate(version, rest)
	if err != nil {
		return nil, err
	}
	if err := s.admit(r.Method, t); err != nil {
		return nil, err
	}
	if r.URL.Query().Has("watch") {
		return nil, s.watch(w, r, t)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodGet && t.name == "" {
		return s.list(t), nil
	}
	object, err := s.act(r, t, body)
	return encode(object), err
}

func splitPath(url string) (version string, rest []string) {
	parts := strings.Split(strings.Trim(url, "/"), "/")
	end := 2
	if parts[0] == "apis" {
		end = 3
	}
	end = min(end, len(parts))
	return strings.Join(parts[1:end], "/"), parts[end:]
}

func discover(version string) ([]byte, error) {
	var list meta.APIResourceList
	for _, r := range resources {
		if r.version == version {
			list.APIResources = append(list.APIResources,
				meta.APIResource{Name: r.name + "/status", Kind: r.kind, Namespaced: r.namespaced},
				meta.APIResource{Name: r.name, Kind: r.kind, Namespaced: r.namespaced})
		}
	}
	if list.APIResources == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, version)
	}
	return encode(list), nil
}

// locate takes a subresource for its object.
func locate(version string, rest []string) (t target, err error) {
	if rest[0] == "namespaces" && len(rest) > 2 {
		t.namespace = rest[1]
		rest = rest[2:]
	}
	i := slices.IndexFunc(resources, func(r resource) bool { return r.version == version && r.name == rest[0] })
	if i < 0 {
		return t, apierrors.NewNotFound(schema.GroupResource{}, rest[0])
	}
	t.resource = resources[i]
	if len(rest) > 1 {
		t.name = rest[1]
	}
	return t, nil
}

func (s *Server) admit(method string, t target) error {
	request := method + " " + t.String()
	s.mu.Lock()
	hook := s.intercept
	if method != http.MethodGet {
		s.writes = append(s.writes, request)
	}
	s.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(request)
}

func (s *Server) list(t target) []byte {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(t.resource.version)
	list.SetKind(t.resource.kind + "List")
	list.SetResourceVersion(strconv.Itoa(len(s.history)))
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		if t.holds(name) {
			list.Items = append(list.Items, *s.objects[name])
		}
	}
	return encode(list)
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, t target) error {
	if r.URL.Query().Has("sendInitialEvents") {
		return apierrors.NewBadRequest("list first")
	}
	next, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	wake, cancel := observe.Wake(&s.changed)
	defer cancel()
	for {
		s.mu.Lock()
		changes := s.history[next:]
		s.mu.Unlock()
		next += len(changes)
		for _, c := range changes {
			if t.holds(c.name) {
				_, _ = w.Write(encode(c))
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return nil
		case <-wake:
		}
	}
}

func (s *Server) act(r *http.Request, t target, body []byte) (*unstructured.Unstructured, error) {
	old := s.objects[t.String()]
	applies := r.Header.Get("Content-Type") == string(types.ApplyPatchType)
	switch {
	case r.Method == http.MethodPost || applies:
		return s.write(t, body)
	case old == nil:
		return nil, apierrors.NewNotFound(t.group(), t.name)
	case r.Method == http.MethodPut:
		return s.write(t, body)
	case r.Method == http.MethodPatch:
		return s.patch(t, old.DeepCopy(), body)
	case r.Method == http.MethodDelete:
		return s.delete(t, old.DeepCopy(), body)
	}
	return old, nil
}

func (s *Server) write(t target, body []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	creates := t.name == ""
	if object.GetName() == "" {
		object.SetName(fmt.Sprint(object.GetGenerateName(), len(s.history)))
	}
	t.name = object.GetName()
	switch old, version := s.objects[t.String()], object.GetResourceVersion(); {
	case old != nil && creates:
		return nil, apierrors.NewAlreadyExists(t.group(), t.name)
	case old != nil && version != "" && version != old.GetResourceVersion():
		return nil, apierrors.NewConflict(t.group(), t.name, errors.New("it has changed"))
	}
	return s.store(t, object), nil
}

// patch knows only JSON patches that add.
func (s *Server) patch(t target, object *unstructured.Unstructured, body []byte) (*unstructured.Unstructured, error) {
	var steps []struct {
		Op, Path string
		Value    any
	}
	if err := json.Unmarshal(body, &steps); err != nil {
		return nil, err
	}
	for _, step := range steps {
		if step.Op != "add" {
			return nil, fmt.Errorf("kubetest cannot %s", step.Op)
		}
		if err := unstructured.SetNestedField(object.Object, step.Value, strings.Split(step.Path, "/")[1:]...); err != nil {
			return nil, err
		}
	}
	return s.store(t, object), nil
}

func (s *Server) delete(t target, object *unstructured.Unstructured, body []byte) (*unstructured.Unstructured, error) {
	var options meta.DeleteOptions
	if err := json.Unmarshal(body, &options); err != nil {
		return nil, err
	}
	if p := options.Preconditions; p != nil && p.UID != nil && *p.UID != object.GetUID() {
		return nil, apierrors.NewConflict(t.group(), t.name, errors.New("it is another object by now"))
	}
	object.SetDeletionTimestamp(new(meta.Now()))
	return s.store(t, object), nil
}

// store keeps an object, which nobody may modify afterwards, unless it is deleted and has no finalizer left.
func (s *Server) store(t target, object *unstructured.Unstructured) *unstructured.Unstructured {
	name := t.String()
	version := strconv.Itoa(len(s.history) + 1)
	c := change{watch.Added, object, name}
	uid := types.UID("uid-" + version)
	object.SetGeneration(1)
	if old := s.objects[name]; old != nil {
		c.Type = watch.Modified
		uid = old.GetUID()
		object.SetGeneration(old.GetGeneration())
		if !slices.Equal(encode(old.Object["spec"]), encode(object.Object["spec"])) || !old.GetDeletionTimestamp().Equal(object.GetDeletionTimestamp()) {
			object.SetGeneration(old.GetGeneration() + 1)
		}
	}
	if object.GetUID() == "" {
		object.SetUID(uid)
	}
	object.SetResourceVersion(version)
	s.objects[name] = object
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		c.Type = watch.Deleted
		delete(s.objects, name)
	}
	s.history = append(s.history, c)
	s.changed.Notify()
	return object
}

func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // all of it came from JSON
	}
	return text
}
