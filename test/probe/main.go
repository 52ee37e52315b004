// Probe is the program in the lab's pods. It serves what it sees of the cluster over HTTP.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const timeout = time.Second

func main() {
	switch args := os.Args[1:]; {
	case os.Args[0] == "rove-describe":
		// It so passes for a build of rove, and is one that cannot start.
		description, _ := os.ReadFile("/etc/lab/description.json")
		fmt.Print(string(description))
	case len(args) == 2 && args[0] == "serve":
		fmt.Println("serving on", args[1])
		go answerUDP(args[1])
		log.Fatal(http.ListenAndServe(args[1], plain()))
	case len(args) == 2 && args[0] == "proxy":
		// It only shows what it is asked.
		log.Fatal(http.ListenAndServe(args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Println(r.Method, r.Host)
			w.WriteHeader(http.StatusForbidden)
		})))
	case len(args) == 4 && args[0] == "tripwire":
		log.Fatal(tripwire(args[1], args[2], args[3]))
	case len(args) == 2 && args[0] == "measure":
		length, err := pull(args[1])
		if fmt.Println(length); err != nil {
			log.Fatal(err)
		}
	case len(args) == 2 && args[0] == "depend":
		log.Fatal(depend(args[1]))
	case len(args) == 1 && args[0] == "tick":
		tick(os.Stdout)
	case len(args) == 1 && args[0] == "spin":
		for began := time.Now(); time.Since(began) < 10*time.Minute; {
			_ = sha256.Sum256(make([]byte, 1024))
		}
	case len(args) == 1 && args[0] == "hog":
		fmt.Println(len(bytes.Repeat([]byte("x"), 256<<20)))
	case len(args) == 1 && args[0] == "extend":
		log.Fatal(extend())
	case len(args) == 1 && args[0] == "name":
		fmt.Println(os.Getenv("NODE"))
	default:
		log.Fatal("usage: probe serve ADDRESS | proxy ADDRESS | tripwire ADDRESS TARGET TEXT | measure URL | depend URL | tick | spin | hog | extend | name")
	}
}

// answerUDP answers each datagram with the node's name.
func answerUDP(address string) {
	conn, err := net.ListenPacket("udp", address)
	for buffer := make([]byte, 64); err == nil; {
		var caller net.Addr
		if _, caller, err = conn.ReadFrom(buffer); err == nil {
			_, _ = conn.WriteTo([]byte(os.Getenv("NODE")), caller)
		}
	}
}

func plain() http.Handler {
	mux := http.NewServeMux()
	answer := func(pattern string, f func(*http.Request) (string, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if text, err := f(r); err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
			} else {
				fmt.Fprint(w, text)
			}
		})
	}
	answer("/", func(*http.Request) (string, error) { return os.Getenv("NODE"), nil })
	answer("/caller", func(r *http.Request) (string, error) {
		host, _, err := net.SplitHostPort(r.RemoteAddr)
		return host, err
	})
	answer("/header", func(r *http.Request) (string, error) { return r.Header.Get(r.FormValue("name")), nil })
	answer("/bulk", func(*http.Request) (string, error) { return strings.Repeat("x", 128<<10), nil })
	answer("/lookup6", func(r *http.Request) (string, error) { return lookup(r, "ip6") })
	answer("/get", func(r *http.Request) (string, error) { return get(r.FormValue("url"), "", nil, timeout) })
	answer("/lookup", func(r *http.Request) (string, error) { return lookup(r, "ip4") })
	mux.HandleFunc("/huge", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 10<<20)) })
	mux.HandleFunc("/tick", func(w http.ResponseWriter, _ *http.Request) { tick(flushing{w}) })
	answer("/read", func(r *http.Request) (string, error) {
		text, err := os.ReadFile(r.FormValue("path"))
		return string(text), err
	})
	answer("/write", func(r *http.Request) (string, error) {
		return "", os.WriteFile(r.FormValue("path"), []byte(r.FormValue("text")), 0o644)
	})
	handleFlows(mux)
	answer("/api", func(r *http.Request) (string, error) { return callAPI(within(r)) })
	return mux
}

// within returns the time limit that a request names, or else the usual one.
func within(r *http.Request) time.Duration {
	limit, _ := time.ParseDuration(r.FormValue("within"))
	return cmp.Or(limit, timeout)
}

// callAPI makes a new connection.
func callAPI(limit time.Duration) (string, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, _ := os.ReadFile(account + "token")
	ca, _ := os.ReadFile(account + "ca.crt")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return get("https://"+net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), "443")+"/api/v1/namespaces/default/services/kubernetes", string(token), roots, limit)
}

func lookup(r *http.Request, family string) (string, error) {
	ctx, cancel := context.WithTimeout(r.Context(), within(r))
	defer cancel()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, family, r.FormValue("name"))
	if err != nil {
		return "", err
	}
	return addrs[0].Unmap().String(), nil
}

func get(url, token string, roots *x509.CertPool, limit time.Duration) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	client := http.Client{Timeout: limit, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// extend serves an admission webhook that refuses everything, and an aggregated API that says who called.
func extend() error {
	certificate, err := tls.X509KeyPair([]byte(os.Getenv("BUNDLE")), []byte(os.Getenv("BUNDLE")))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/refuse", func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": false, "status": {"message": "refused on %s"}}}`, review.Request.UID, os.Getenv("NODE"))
	})
	mux.HandleFunc("/apis/lab.test/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "lab.test/v1", "resources": []}`)
	})
	mux.HandleFunc("/apis/lab.test/v1/caller", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("X-Remote-User"), " through ", r.TLS.PeerCertificates[0].Subject.CommonName)
	})
	server := http.Server{Addr: ":8443", Handler: mux, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert}}
	return server.ListenAndServeTLS("", "")
}
