package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"rove/test/lab"
	"rove/test/stage"
)

// startCrowd starts test/crowd on a host, with no agents yet.
func startCrowd(host *stage.Node, servers ...*stage.Node) {
	command := []string{"crowd", servers[0].Token()}
	for _, s := range servers {
		command = append(command, s.Address+":6443")
	}
	host.Host.Start(command...)
	host.Eventually("the crowd", func() error { return errorOf(host.Fetch("http://127.0.0.1:8080/grow/0")) })
}

func orderCrowd(host *stage.Node, path string) (answer string) {
	host.Helper()
	answer, err := host.FetchWithin(20*time.Minute, "http://127.0.0.1:8080/"+path)
	host.Must(err)
	return answer
}

// Every agent has an address of its own, and all move to another subnet at once. Memory and processor time are those of
// rove's own process on the first server.
func BenchmarkCrowd(b *testing.B) {
	f, l := figures{}, lab.New(b)
	router := stage.Routed(l)
	servers := threeServers(l, "--disable-agent", "--disable-scheduler", "--disable", "metrics-server", "--cluster-cidr", "10.128.0.0/12")
	crowd := stage.NewNode(l, "crowd", "").Connect("net2", "10.2.0.20")
	crowd.Run("ip", "route", "add", "local", "10.64.0.0/10", "dev", "lo")
	router.Run("ip", "route", "add", "10.64.0.0/10", "via", crowd.Address)
	startCrowd(crowd, servers...)
	first, subnet := servers[0], 64
	pid := first.Process.PID()
	status := fmt.Sprintf("/proc/%d/status", pid)
	move := func() (linked float64) {
		// The servers hear no farewell from the old addresses.
		onPath(router, "forward", fmt.Sprintf("ip saddr 10.%d.0.0/16 drop", subnet))
		subnet++
		linked, err := strconv.ParseFloat(orderCrowd(crowd, fmt.Sprintf("move/10.%d.0.1", subnet)), 64)
		l.Must(err)
		return linked
	}
	f.note("0-idle-MiB", first.Memory()["rove"].Anonymous)
	for _, size := range []int{100, 1000} {
		name := strconv.Itoa(size)
		began := time.Now()
		orderCrowd(crowd, "grow/"+name)
		f.add(name+"-join", time.Since(began))
		for range 3 {
			first.Write(fmt.Sprintf("/proc/%d/clear_refs", pid), "5") // which resets the peak
			began, used := time.Now(), first.ProcessCPU(pid)
			f.note(name+"-linked-s", move())
			f.add(name+"-told", time.Since(began))
			f.add(name+"-processor", first.ProcessCPU(pid)-used)
			f.note(name+"-peak-MiB", peakMiB(first.Read(status)))
			time.Sleep(5 * time.Second)
		}
		time.Sleep(20 * time.Second)
		f.note(name+"-idle-MiB", first.Memory()["rove"].Anonymous)
	}
	f.report(b)
}
