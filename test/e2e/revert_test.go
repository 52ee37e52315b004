package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/test/lab"
	"rove/test/stage"
)

// diskCopy is a backup of a node's identity and data.
func diskCopy(n *stage.Node) *stage.Node {
	backup := stage.NewNode(n.Lab, "copy-"+strings.ToLower(rand.Text()[:6]), "")
	cloneDisk(n, backup)
	return backup
}

func mustWrite(server *stage.Node) (name string) {
	server.Helper()
	server.Eventually("a write through "+server.Name, func() (err error) {
		name, err = stage.Write(server.API())
		return err
	})
	return name
}

// holds waits until a server's data has one write, and lacks the others.
func holds(server *stage.Node, kept string, lost ...string) {
	server.Helper()
	server.Eventually(server.Name+" to hold "+kept, func() error {
		list, err := server.API().CoreV1().ConfigMaps("default").List(context.Background(), meta.ListOptions{})
		present := func(name string) bool {
			return slices.ContainsFunc(list.Items, func(c core.ConfigMap) bool { return c.Name == name })
		}
		if err == nil && (!present(kept) || slices.ContainsFunc(lost, present)) {
			return fmt.Errorf("want %s and none of %v among %d", kept, lost, len(list.Items))
		}
		return err
	})
}

func consoleSays(n *stage.Node, text string) {
	n.Helper()
	n.Eventually(n.Name+"'s console", says(text, func() (string, error) { return n.Process.Output(), nil }))
}

func TestLongRevertedDisks(t *testing.T) {
	l := lab.New(t)
	servers := newServers(l)
	s1 := servers[0].Start("server", "--disable-agent").Ready()
	s1.Stop()
	alone := diskCopy(s1)
	s1.Start()
	for _, s := range servers[1:] {
		s.Join("server", s1, "--disable-agent")
	}
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", s1)
	allReady(servers)
	agent.Ready()

	step(l, "a lone server's copy meets the servers that joined since", func(t *testing.T) {
		kept := mustWrite(servers[1])
		steady := stage.Steady(servers[1:], "etcd")
		s1.Stop()
		s1.Patch("eth0", "")
		cloneDisk(alone, s1)
		astray := mustWrite(s1.Start().Ready())
		s1.Patch("eth0", "lan")
		consoleSays(s1, "former data is set aside")
		allReady(servers)
		holds(s1, kept, astray)
		steady()
		has(t, s1.Run("sh", "-c", "ls "+stage.DataDir+"/server-until-*/etcd/member"), "wal")
	})

	step(l, "a follower forgets what it acknowledged in this start", func(*testing.T) {
		follower := without(servers, leaderOf(servers))[1]
		before := diskCopy(follower)
		allReady(servers)
		kept := mustWrite(follower)
		follower.Crash()
		follower.Boot()
		cloneDisk(before, follower)
		follower.Connect("lan", follower.Address).Start()
		allReady(servers)
		holds(follower, kept)
	})

	step(l, "all servers go back together", func(*testing.T) {
		kept := mustWrite(s1)
		copies := stopAndCopy(servers)
		startAll(servers)
		allReady(servers)
		lost := mustWrite(s1)
		s1.Kubectl("run", "ghost", "--image", stage.Image, "serve", ":8080")
		agent.Eventually("the pod", says("ghost", outputOf(agent, "rove", "crictl", "pods", "--state", "ready")))
		for _, s := range servers {
			s.Stop()
		}
		for i, s := range servers {
			cloneDisk(copies[i], s)
		}
		startAll(servers)
		allReady(servers)
		holds(servers[2], kept, lost)
		consoleSays(agent, "The cluster went back")
		agent.Eventually("the pod that never was to go", func() error {
			if pods, err := agent.Try("rove", "crictl", "pods", "--state", "ready"); err != nil || strings.Contains(pods, "ghost") {
				return fmt.Errorf("%s: %w", pods, err)
			}
			return nil
		})
		agent.Ready()
	})
}

func stopAndCopy(servers []*stage.Node) (copies []*stage.Node) {
	for _, s := range servers {
		s.Stop()
	}
	for _, s := range servers {
		copies = append(copies, diskCopy(s))
	}
	return copies
}

func startAll(nodes []*stage.Node) {
	for _, n := range nodes {
		n.Start()
	}
}

// No two of the copies are from one moment, as when virtual machines are backed up in turn.
func TestLongDisksRevertedToDifferentTimes(t *testing.T) {
	l := lab.New(t)
	servers := threeServers(l, "--disable-agent")
	var copies []*stage.Node
	var kept string
	for _, s := range servers {
		awaitNotes(servers)
		kept = mustWrite(s)
		copies = append(copies, diskCopy(s))
		allReady(servers)
	}
	lost := mustWrite(servers[0])
	for _, s := range servers {
		s.Crash()
	}
	for i, s := range servers {
		s.Boot()
		cloneDisk(copies[i], s)
		s.Connect("lan", s.Address).Start()
	}
	consoleSays(servers[1], "it catches up with s3")
	consoleSays(servers[0], "former data is set aside")
	allReady(servers)
	holds(servers[0], kept, lost)
}

// awaitNotes returns once each server has had time to save what the others have noted of themselves since the call.
func awaitNotes(servers []*stage.Node) {
	for range 3 {
		for _, s := range servers {
			const path = stage.DataDir + "/server/etcd/member/rove-history.json"
			before := s.Read(path)
			s.Eventually("a note", func() error {
				if s.Read(path) == before {
					return errors.New("there is none")
				}
				return nil
			})
		}
	}
}
