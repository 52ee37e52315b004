package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/test/lab"
	"rove/test/stage"
)

// page is that of rove ui, in a browser.
type page struct {
	*stage.Browser
	lab *lab.Lab
}

// shows waits until the part that a selector finds has this text.
func (p page) shows(selector, text string, more ...string) time.Duration {
	p.lab.Helper()
	return p.lab.Eventually("the page's "+selector, says(text, func() (string, error) {
		return p.Eval(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
	}, more...))
}

func (p page) value(expression string) string {
	p.lab.Helper()
	value, err := p.Eval(expression)
	p.lab.Must(err)
	return value
}

// fitsEveryScreen also takes a screenshot of each.
func (p page) fitsEveryScreen(name string) {
	p.lab.Helper()
	backgrounds := map[bool]string{}
	for suffix, screen := range map[string]stage.Screen{
		"light": {Width: 1180, Height: 640}, "dark": {Width: 1180, Height: 900, Dark: true}, "phone": {Width: 360, Height: 1500},
	} {
		p.Use(screen)
		p.Screenshot(name + "-" + suffix)
		same(p.lab, "the width of the page, "+suffix, p.value("document.documentElement.scrollWidth"), fmt.Sprint(screen.Width))
		backgrounds[screen.Dark] = p.value("getComputedStyle(document.body).backgroundColor")
	}
	same(p.lab, "one background for light and dark", backgrounds[false] == backgrounds[true], false)
}

// newCrowd has this many simulated agents join from one host.
func newCrowd(server *stage.Node, name, address string, size int) *stage.Node {
	crowd := (&stage.Node{Host: server.Lab.Host(name)}).Connect(stage.LANOf(address), address)
	startCrowd(crowd, server)
	orderCrowd(crowd, fmt.Sprint("grow/", size))
	return crowd
}

func TestLongPage(t *testing.T) {
	l := lab.New(t)
	stage.Routed(l)
	mobile := l.Router("mobile", map[string]string{"net9": "10.9.0.2/24", "mobile": "192.168.8.1/24"})
	mobile.Run("ip", "route", "add", "default", "via", "10.9.0.1")
	mobile.NAT(lab.NAT{Outside: "net9"})
	shed := stage.NewNode(l, "shed", "10.1.0.10").Start("server", "--disable", "metrics-server,traefik")
	attic := stage.NewNode(l, "attic", "10.1.0.20").Join("agent", shed)
	van := stage.NewNode(l, "van", "10.1.0.30").Join("agent", shed)
	laptop := stage.NewLaptop(l, "10.1.0.99")
	laptop.Use(shed.Ready().Run("rove", "kubeconfig"))
	ui := laptop.Host.Start(laptop.AsUser("rove", "ui", "--port", "8642")...)
	l.Eventually("the URL", func() error { return inOrder(ui.Output(), `http://\S+/\n`) })
	url := regexp.MustCompile(`http://\S+`).FindString(ui.Output())
	p := page{stage.NewBrowser(laptop.Host), l}

	alone(l, "it is on loopback, and demands its secret", func(t *testing.T) {
		refused(t, errorOf(laptop.Fetch("http://127.0.0.1:8642/state")), "Open the URL that rove ui has printed")
		refused(t, errorOf(shed.Fetch(strings.Replace(url, "127.0.0.1", laptop.Address, 1))), "connection refused")
		has(t, fetched(laptop.Node, url), "<title>rove</title>")
	})
	step(l, "it follows a node that moves behind NAT", func(t *testing.T) {
		p.Open(url)
		p.shows("#verdict", "3 of 3 nodes ready")
		p.shows("#sites", "10.1.0.0/24 · 3 nodes", "within: vxlan (3 pairs)")
		p.value("window.neverReloaded = true")
		van.MoveTo("mobile", "192.168.8.30")
		t.Logf("the page has the new address after %s", p.shows("#sites", "192.168.8.30"))
		p.shows("#sites", "192.168.8.0/24 behind 10.9.0.2", "wireguard, direct (2 pairs)")
		p.shows("#events", "joined as an agent", "van moved from 10.1.0.30 to 192.168.8.30", "pods' path to van is now wireguard, direct")
		p.shows("body", "3 of 3 nodes ready", "Nothing is wrong.")
		same(t, "the paths that are drawn", p.value(`[...document.querySelectorAll("#arcs path")].map(arc => arc.classList[0]).sort()`), "direct,direct,plain")
		same(t, "the same page", p.value("window.neverReloaded"), "true")
	})
	alone(l, "three healthy nodes", func(*testing.T) { p.fitsEveryScreen("3-healthy") })
	alone(l, "a click shows one node's paths and history", func(*testing.T) {
		const click = `document.querySelector("[data-name=van]").click()`
		p.value(click)
		p.shows("main", "History of van", "shed: wireguard, direct")
		p.value(click)
	})

	const markup = "<img src=x onerror=alert(1)>"
	const manifest = stage.DataDir + "/server/manifests/" + markup + ".yaml"
	alone(l, "conditions have remedies, and stay text", func(t *testing.T) {
		attic.Crash()
		shed.Write(manifest, "kind: [")
		p.shows("#problems", markup, "rove node remove attic")
		p.shows("#verdict", "2 of 3 nodes ready")
		p.shows("#events", markup, "lost the link to attic")
		same(t, "the images", p.value("document.images.length"), "0")
		p.fitsEveryScreen("3-broken")
	})

	var rack *stage.Node
	step(l, "fifty nodes", func(t *testing.T) {
		shed.Run("rm", "-f", manifest)
		attic.PowerOn("lan", attic.Address).Ready()
		newCrowd(shed, "hall", "10.2.0.20", 24)
		newCrowd(shed, "yard", "10.3.0.20", 18)
		rack = newCrowd(shed, "rack", "10.4.0.20", 5)
		p.shows("body", "50 of 50 nodes ready", "Nothing is wrong.")
		t.Logf("status --all takes %s", l.Eventually("the status", says("50 of 50 nodes ready", as(laptop, "rove", "status", "--all"))))
	})
	alone(l, "fifty healthy nodes", func(*testing.T) { p.fitsEveryScreen("50-healthy") })
	alone(l, "fifty, of which a site is lost", func(*testing.T) {
		rack.Crash()
		p.shows("body", "45 of 50 nodes ready", "rove node remove rack-05", "lost the link to rack-05")
		p.fitsEveryScreen("50-broken")
	})

	alone(l, "it has loaded nothing from outside, and thrown nothing", func(t *testing.T) {
		same(t, "the origins", p.value(`[...new Set(performance.getEntriesByType("resource").map(entry => new URL(entry.name).origin))]`), "http://127.0.0.1:8642")
		same(t, "the errors", strings.Join(p.Errors, "\n"), "")
	})
	alone(l, "it says when it is out of date", func(t *testing.T) {
		shed.Crash()
		p.shows("#stale", "This is how it was at", shed.Address)
		same(t, "the exit status", ui.End(syscall.SIGINT), 0)
		p.shows("#stale", "rove ui has ended")
	})
}
