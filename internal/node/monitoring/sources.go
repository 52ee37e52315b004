// Package monitoring makes each component of each node a target of Prometheus's, by name and through any server. So a
// target outlasts a move, and may lie behind NAT.
package monitoring

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"rove/internal/mesh/wire"
)

// Job is a kind of target, under the name that dashboards know it by.
type Job string

// The jobs.
const (
	Rove      Job = "rove"
	APIServer Job = "apiserver"
	CoreDNS   Job = "coredns"
)

// Scrape returns a component's metrics, as gzipped text.
const Scrape wire.Method[Job, []byte] = "scrape"

const scrapeLimit = time.Minute

// Source opens a component's metrics.
type Source func(context.Context) (io.ReadCloser, error)

// Sources are the components of a node.
type Sources map[Job]Source

// Scrape answers that call.
func (s Sources) Scrape(ctx context.Context, job Job) ([]byte, error) {
	open := s[job]
	if open == nil {
		return nil, fmt.Errorf("this node runs no %q", job)
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeLimit)
	defer cancel()
	text, err := open(ctx)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // which is a valid level
	if _, err := io.Copy(zipper, text); err != nil {
		return nil, err
	}
	err = zipper.Close()
	return packed.Bytes(), err
}

// direct uses no proxy, whatever the environment says.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

// At returns the source that is served on this machine, at the host:port that address gives at the time.
func At(address func() (string, error)) Source {
	return func(ctx context.Context) (io.ReadCloser, error) {
		at, err := address()
		if err != nil {
			return nil, err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+at+"/metrics", nil)
		if err != nil {
			return nil, err
		}
		response, err := direct.Do(request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			response.Body.Close()
			return nil, fmt.Errorf("%s answers %s", at, response.Status)
		}
		return response.Body, nil
	}
}
