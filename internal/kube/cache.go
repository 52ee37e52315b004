package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"rove/internal/base/observe"
)

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	meta.Object
}

// Watchable is a client of one resource, whose lists are of type List.
type Watchable[List runtime.Object] interface {
	List(context.Context, meta.ListOptions) (List, error)
	Watch(context.Context, meta.ListOptions) (watch.Interface, error)
}

// Cache holds the objects of one resource, and notifies when they change.
type Cache[T Object] struct {
	observe.Signal
	informer cache.SharedIndexInformer
}

// Watch keeps a cache of the objects that match a field selector, until ctx ends. It returns once that is
// filled, or ctx has ended.
func Watch[T Object, List runtime.Object](ctx context.Context, example T, client Watchable[List], fields string) *Cache[T] {
	c := &Cache[T]{informer: cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options meta.ListOptions) (runtime.Object, error) {
			options.FieldSelector = fields
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options meta.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fields
			return client.Watch(ctx, options)
		},
	}, example, 0, cache.Indexers{})}
	// This fails only on an informer that has been started.
	_ = c.informer.SetTransform(func(object any) (any, error) {
		object.(T).SetManagedFields(nil) // often half of an object's size
		return object, nil
	})
	c.OnChange(func(T) { c.Notify() })
	go c.informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced)
	return c
}

// OnChange calls note with each object that the cache holds or gets, and each that it replaces or drops. By then the
// cache shows the change. It is for work that must not grow with the number of objects.
func (c *Cache[T]) OnChange(note func(T)) {
	each := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(T); ok {
			note(typed)
		}
	}
	// This fails only on an informer that has stopped, after which nothing changes.
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: each, DeleteFunc: each, UpdateFunc: func(old, now any) {
		each(old)
		each(now)
	}})
}

// Index returns a function that finds, in no order, the objects that have a term. Each index of a cache needs its own name.
func (c *Cache[T]) Index(name string, terms func(T) []string) (having func(term string) []T) {
	_ = c.informer.GetIndexer().AddIndexers(cache.Indexers{name: func(object any) ([]string, error) { return terms(object.(T)), nil }})
	return func(term string) []T {
		objects, _ := c.informer.GetIndexer().ByIndex(name, term) // which fails only for an unknown name
		return asAll[T](objects)
	}
}

// List returns the objects, by namespace and name. Nobody may modify them.
func (c *Cache[T]) List() []T {
	objects := asAll[T](c.informer.GetStore().List())
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

func asAll[T any](objects []any) (all []T) {
	for _, object := range objects {
		all = append(all, object.(T))
	}
	return all
}

// Key is an object's namespace and name.
func Key(object meta.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// Labelled narrows a client to the objects that match a label selector.
func Labelled[List runtime.Object](client Watchable[List], selector string) Watchable[List] {
	return labelled[List]{client, selector}
}

type labelled[List runtime.Object] struct {
	client   Watchable[List]
	selector string
}

func (l labelled[List]) List(ctx context.Context, options meta.ListOptions) (List, error) {
	options.LabelSelector = l.selector
	return l.client.List(ctx, options)
}

func (l labelled[List]) Watch(ctx context.Context, options meta.ListOptions) (watch.Interface, error) {
	options.LabelSelector = l.selector
	return l.client.Watch(ctx, options)
}
