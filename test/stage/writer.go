package stage

import (
	"context"
	"fmt"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Write makes one object, and returns its name.
func Write(client kubernetes.Interface) (string, error) {
	created, err := client.CoreV1().ConfigMaps("default").Create(context.Background(),
		&core.ConfigMap{ObjectMeta: meta.ObjectMeta{GenerateName: "write-"}}, meta.CreateOptions{})
	return created.GetName(), err
}

// Writes is Write for Eventually.
func Writes(client kubernetes.Interface) func() error {
	return func() error { _, err := Write(client); return err }
}

// KeepWriting writes through each server in the background. The function that it returns stops that, fails
// if a write that was acknowledged is missing on reader, and returns how many there were.
func KeepWriting(servers ...*Node) (verify func(reader *Node) int) {
	ctx, stop := context.WithTimeout(context.Background(), 20*time.Minute)
	servers[0].Cleanup(stop)
	var wg sync.WaitGroup
	acknowledged := make([][]string, len(servers))
	for i, server := range servers {
		client := server.API()
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if name, err := Write(client); err == nil {
					acknowledged[i] = append(acknowledged[i], name)
				}
			}
		})
	}
	return func(reader *Node) (count int) {
		reader.Helper()
		stop()
		wg.Wait()
		present := map[string]bool{}
		reader.Eventually("a list of the writes", func() error {
			list, err := reader.API().CoreV1().ConfigMaps("default").List(context.Background(), meta.ListOptions{})
			for _, item := range list.Items {
				present[item.Name] = true
			}
			return err
		})
		for i, names := range acknowledged {
			if count += len(names); len(names) == 0 {
				reader.Fatalf("no write through %s was ever acknowledged", servers[i].Name)
			}
			for _, name := range names {
				if !present[name] {
					reader.Must(fmt.Errorf("%s was acknowledged by %s, and is lost", name, servers[i].Name))
				}
			}
		}
		return count
	}
}
