package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// handleFlows serves a transfer between two pods. /flow sends a block after each pause until /finish is called, or for
// as long as it is asked to. /pull reads a page to its end, and says how long that was.
func handleFlows(mux *http.ServeMux) {
	var finishes atomic.Int64
	mux.HandleFunc("/finish", func(http.ResponseWriter, *http.Request) { finishes.Add(1) })
	mux.HandleFunc("/flow", func(w http.ResponseWriter, r *http.Request) {
		pause, _ := time.ParseDuration(r.FormValue("pause"))
		length, _ := time.ParseDuration(r.FormValue("for"))
		block := bytes.Repeat([]byte("x"), 128<<10)
		for began, finished := time.Now(), finishes.Load(); time.Since(began) < length && finishes.Load() == finished; time.Sleep(pause) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	mux.HandleFunc("/pull", func(w http.ResponseWriter, r *http.Request) {
		length, err := pull(r.FormValue("url"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, length)
	})
}

// pull returns the length of a page, however long it takes.
func pull(url string) (length int64, err error) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	// Without its ReadFrom, io.Discard takes a buffer that is large enough to cost little.
	return io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 256<<10))
}
