package stage

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"rove/test/lab"
)

// pull has the pod on one node read a flow from that on another, over one TCP connection, and returns its length.
func (a *App) pull(to, from *Node, pause, length time.Duration) (bytes int64, err error) {
	flow := fmt.Sprintf("%s/flow?pause=%s&for=%s", a.URLs(from)[0], pause, length)
	client := http.Client{Timeout: length + time.Minute, Transport: &http.Transport{DialContext: to.Dial, DisableKeepAlives: true}}
	response, err := client.Get(a.URLs(to)[0] + "/pull?url=" + url.QueryEscape(flow))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(text), 10, 64)
}

// Transfer starts a TCP transfer between two nodes' pods. The function that it returns ends that, and fails unless all has arrived.
func (a *App) Transfer(to, from *Node) (finish func()) {
	var failure error
	var bytes int64
	done := make(chan struct{})
	go func() {
		defer close(done)
		bytes, failure = a.pull(to, from, 200*time.Millisecond, 10*time.Minute)
	}()
	from.Eventually("the transfer to begin", func() error {
		if from.Run("conntrack", "--dump", "--proto", "tcp", "--state", "ESTABLISHED", "--orig-src", a.pods[to.Name].Status.PodIP, "--dport", "8080") == "" {
			return fmt.Errorf("%s has no connection from %s", from.Name, to.Name)
		}
		return nil
	})
	return func() {
		to.Helper()
		select {
		case <-done:
			to.Fatalf("the transfer from %s to %s ended early, after %d bytes: %v", from.Name, to.Name, bytes, failure)
		default:
		}
		_, err := a.Ask(from, "/finish")
		to.Must(err)
		<-done
		to.Must(failure)
	}
}

// Throughput returns how many bytes one TCP connection between two nodes' pods carries in a while.
func (a *App) Throughput(to, from *Node, length time.Duration) int64 {
	to.Helper()
	bytes, err := a.pull(to, from, 0, length)
	to.Must(err)
	return bytes
}

// Reach waits until one node gets an answer from the pod on another. It asks by UDP, so no back-off of TCP's adds to the time.
func (a *App) Reach(from, to *Node) time.Duration {
	from.Helper()
	took, err := lab.Await(func() error {
		conn, err := from.Dial(context.Background(), "udp", net.JoinHostPort(a.pods[to.Name].Status.PodIP, "8080"))
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(100 * time.Millisecond))
		fmt.Fprint(conn, "?")
		_, err = conn.Read(make([]byte, 64))
		return err
	})
	from.Must(err)
	return took
}
