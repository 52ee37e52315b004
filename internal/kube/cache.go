package kube

import (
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
	}, example, 0, nil)}
	// These two fail only on an informer that has been started.
	_ = c.informer.SetTransform(func(object any) (any, error) {
		object.(T).SetManagedFields(nil) // often half of an object's size
		return object, nil
	})
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { c.Notify() },
		UpdateFunc: func(_, _ any) { c.Notify() },
		DeleteFunc: func(any) { c.Notify() },
	})
	go c.informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced)
	return c
}

// List returns the objects, by namespace and name. Nobody may modify them.
func (c *Cache[T]) List() (objects []T) {
	for _, object := range c.informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(Key(a), Key(b)) })
	return objects
}

// Key is an object's namespace and name.
func Key(object meta.Object) string { return object.GetNamespace() + "/" + object.GetName() }
