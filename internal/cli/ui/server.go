// Package ui is the read-only page of "rove ui".
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"rove/internal/base/wellknown"
	"rove/internal/mesh/wire"
)

//go:embed page
var assets embed.FS

// policy lets the page load only its own files, and has the browser refuse to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Page is served on loopback. Other users of the machine, and other pages in its browser, can reach that too, so
// every path begins with a secret.
type Page struct {
	listener net.Listener
	secret   string
	watcher  *watcher
}

// Listen takes a port, or any for zero.
func Listen(server wire.Opener, port uint16) (*Page, error) {
	listener, err := net.Listen("tcp", wellknown.Local(port).String())
	return &Page{listener: listener, secret: rand.Text(), watcher: &watcher{server: server}}, err
}

// URL is the page's, with its secret.
func (p *Page) URL() string { return "http://" + p.listener.Addr().String() + "/" + p.secret + "/" }

// Serve serves the page until ctx ends.
func (p *Page) Serve(ctx context.Context) error {
	server := &http.Server{Handler: p.handler(ctx), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (p *Page) handler(ctx context.Context) http.Handler {
	files, _ := fs.Sub(assets, "page") // which is a valid path
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	routes.HandleFunc("GET /state", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p.watcher.look(ctx))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		given, _, isFolder := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !isLoopback(r.Host) || subtle.ConstantTimeCompare([]byte(given), []byte(p.secret)) != 1:
			http.Error(w, "Open the URL that rove ui has printed.", http.StatusForbidden)
		case !isFolder:
			http.Redirect(w, r, "/"+p.secret+"/", http.StatusFound)
		default:
			http.StripPrefix("/"+p.secret, routes).ServeHTTP(w, r)
		}
	})
}

// isLoopback refuses a name that someone else's DNS has pointed here. The port may be a tunnel's.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
