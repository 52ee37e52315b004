package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	pace = 100 * time.Millisecond
	// lost is below the 5 s after which a resolver asks again, so one lost query is a failure.
	lost = 4 * time.Second
	// held is what a call to the API may wait for a server.
	held = 50 * time.Second
)

// tick writes a line at each pace, for ten minutes at most.
func tick(w io.Writer) {
	for i := range int(10 * time.Minute / pace) {
		if _, err := fmt.Fprintln(w, "tick", i); err != nil {
			return
		}
		time.Sleep(pace)
	}
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	defer f.ResponseWriter.(http.Flusher).Flush()
	return f.ResponseWriter.Write(p)
}

// tally is stage.Tally.
type tally struct {
	Passed   int
	Failures []string
	Longest  time.Duration
}

// depend uses DNS, the API and a stream from a URL, at each pace. It serves its tallies, and starts them afresh at /reset.
func depend(url string) error {
	var mu sync.Mutex
	tallies := map[string]tally{}
	keepTrying := func(what string, try func() error) {
		for range int(10 * time.Minute / pace) {
			began := time.Now()
			err := try()
			mu.Lock()
			t := tallies[what]
			t.Longest = max(t.Longest, time.Since(began))
			if err == nil {
				t.Passed++
			} else {
				t.Failures = append(t.Failures, fmt.Sprint(began.Format(time.StampMilli), ": ", err))
			}
			tallies[what] = t
			mu.Unlock()
			time.Sleep(pace - time.Since(began))
		}
	}
	go keepTrying("DNS", func() error {
		ctx, cancel := context.WithTimeout(context.Background(), lost)
		defer cancel()
		_, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", "kubernetes.default.svc.cluster.local.")
		return err
	})
	go keepTrying("API", func() error {
		_, err := callAPI(held)
		return err
	})
	go keepTrying("stream", (&stream{url: url}).next)
	return http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == "/reset" {
			clear(tallies)
		}
		_ = json.NewEncoder(w).Encode(tallies)
	}))
}

// stream is one connection for as long as that works.
type stream struct {
	url   string
	body  io.Closer
	lines *bufio.Reader
}

func (s *stream) next() error {
	if s.lines == nil {
		response, err := http.Get(s.url) //nolint:bodyclose // it is closed once it fails
		if err != nil {
			return err
		}
		s.body, s.lines = response.Body, bufio.NewReader(response.Body)
	}
	body := s.body
	defer time.AfterFunc(lost, func() { body.Close() }).Stop()
	_, err := s.lines.ReadString('\n')
	// Lines that have piled up would hide a pause.
	_, _ = s.lines.Discard(s.lines.Buffered())
	if err != nil {
		body.Close()
		s.lines = nil
	}
	return err
}
