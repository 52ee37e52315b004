package health

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
)

func summary(all []Condition) string {
	var words []string
	for _, c := range all {
		words = append(words, string(c.Code)+"/"+c.Subject+"="+c.Message)
	}
	return strings.Join(words, " ")
}

func TestOnlyChangesNotify(t *testing.T) {
	var cs Conditions
	wake, cancel := observe.Wake(&cs)
	defer cancel()
	report := cs.Reporter(API, "")
	for i, step := range []struct {
		do func()
		// want is what stands afterwards, or "same" if nobody is woken.
		want string
	}{
		{func() { report(nil) }, "same"},
		{func() { report(errors.New("down")) }, "api/=down"},
		{func() { report(errors.New("down")) }, "same"},
		{func() { cs.Replace(Manifest, map[string]string{"b": "2", "a": "1"}) }, "api/=down manifest/a=1 manifest/b=2"},
		{func() { cs.Replace(Manifest, map[string]string{"b": "2", "a": "1"}) }, "same"},
		{func() { cs.Replace(Manifest, map[string]string{"b": "2"}) }, "api/=down manifest/b=2"},
		{func() { cs.Raise(Manifest, "b", "3") }, "api/=down manifest/b=3"},
		{func() { report(nil) }, "manifest/b=3"},
	} {
		step.do()
		got := "same"
		select {
		case <-wake:
			got = summary(cs.List())
		default:
		}
		if got != step.want {
			t.Errorf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}

func TestRewordingKeepsTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cs Conditions
		cs.Raise(API, "", "refused")
		time.Sleep(time.Minute)
		cs.Raise(API, "", "timed out")
		if age := time.Since(cs.List()[0].Since); age != time.Minute {
			t.Errorf("it has stood for %s", age)
		}
	})
}

func TestCausesHideSymptoms(t *testing.T) {
	all := []Condition{New(NotReady, "", "a"), New(API, "", "b"), New(Datastore, "", "c"), New(ImageImport, "", "d")}
	if got := summary(Causes(all)); got != "datastore/=c image-import/=d" {
		t.Errorf("got %s", got)
	}
	if Ready(all) || !Ready(all[3:]) {
		t.Error("the API should block, and an image should not")
	}
}

// Were the causes to form a circle, a node could be unready and show no reason.
func TestSomeCauseIsAlwaysShown(t *testing.T) {
	var explainedBy func(code Code, depth int)
	explainedBy = func(code Code, depth int) {
		if depth > len(catalogue) {
			t.Fatalf("%s is among its own causes", code)
		}
		for _, cause := range catalogue[code].causes {
			explainedBy(cause, depth+1)
		}
	}
	for code := range catalogue {
		explainedBy(code, 0)
	}
}
