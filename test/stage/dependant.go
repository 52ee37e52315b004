package stage

import (
	"encoding/json"
	"fmt"
	"time"
)

// Tally is how one kind of a Dependant's calls has gone.
type Tally struct {
	Passed   int
	Failures []string
	Longest  time.Duration
}

// The kinds of calls.
const (
	DNS    = "DNS"
	API    = "API"
	Stream = "stream"
)

// Dependant is a pod that asks DNS, calls the API on a new connection, and reads a stream, each ten times a second.
type Dependant struct {
	node *Node
	url  string
}

// Depend starts one on a node, with a stream from the application's pod on another, and waits until all of it works.
func (a *App) Depend(on, from *Node) *Dependant {
	on.Helper()
	name := "dependant-" + on.Name
	a.Admin.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s},
		spec: {nodeName: %s, containers: [{name: it, image: %q, args: [depend, %q]}]}}`, name, on.Name, Image, a.URLs(from)[0]+"/tick"))
	d := &Dependant{node: on}
	on.Eventually(name, func() error {
		address, err := a.Admin.PodAddress(name)
		if err != nil {
			return err
		}
		d.url = PodURL(address)
		return d.passes(nil, DNS, API, Stream)
	})
	d.Reset()
	return d
}

// Reset starts the tallies afresh.
func (d *Dependant) Reset() {
	d.node.Helper()
	d.node.Eventually("the dependant", func() error {
		_, err := d.node.Fetch(d.url + "/reset")
		return err
	})
}

func (d *Dependant) tallies() (tallies map[string]Tally, err error) {
	text, err := d.node.Fetch(d.url)
	if err != nil {
		return nil, err
	}
	return tallies, json.Unmarshal([]byte(text), &tallies)
}

// passes succeeds once ten more calls of each kind have passed than before.
func (d *Dependant) passes(before map[string]Tally, kinds ...string) error {
	now, err := d.tallies()
	for _, kind := range kinds {
		if err == nil && now[kind].Passed < before[kind].Passed+10 {
			return fmt.Errorf("%s: %+v", kind, now[kind])
		}
	}
	return err
}

// Tallies returns them once these kinds of calls go on passing.
func (d *Dependant) Tallies(kinds ...string) (tallies map[string]Tally) {
	d.node.Helper()
	read := func() (err error) {
		tallies, err = d.tallies()
		return err
	}
	d.node.Eventually("the tallies", read)
	d.node.Eventually("calls to pass", func() error { return d.passes(tallies, kinds...) })
	d.node.Eventually("the tallies", read)
	return tallies
}

// Undisturbed fails if any call of these kinds has failed since the last reset.
func (d *Dependant) Undisturbed(kinds ...string) {
	d.node.Helper()
	tallies := d.Tallies(kinds...)
	for _, kind := range kinds {
		if t := tallies[kind]; t.Failures != nil {
			d.node.Fatalf("on %s, %s has failed: %q", d.node.Name, kind, t.Failures)
		}
	}
	d.node.Logf("on %s: %+v", d.node.Name, tallies)
}
