// Package health keeps the list of what is wrong with a node, or what it is waiting for.
package health

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"rove/internal/base/observe"
)

// Condition is one thing that is wrong.
type Condition struct {
	Code Code `json:"code"`
	// Subject tells conditions of one code apart: a peer, a component, a file.
	Subject string    `json:"subject,omitempty"`
	Message string    `json:"message"`
	Remedy  string    `json:"remedy,omitempty"`
	Blocks  bool      `json:"blocks"`
	Since   time.Time `json:"since"`
}

type key struct {
	code    Code
	subject string
}

// Conditions holds a node's standing conditions. The zero value is ready for use.
type Conditions struct {
	observe.Signal
	mu       sync.Mutex
	standing map[key]Condition
}

// Raise puts a condition up, or rewords it.
func (cs *Conditions) Raise(code Code, subject, message string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.raise(code, subject, message)
}

func (cs *Conditions) raise(code Code, subject, message string) {
	c, stands := cs.standing[key{code, subject}]
	if stands && c.Message == message {
		return
	}
	if !stands {
		c = New(code, subject, message)
	}
	c.Message = message
	if cs.standing == nil {
		cs.standing = map[key]Condition{}
	}
	cs.standing[key{code, subject}] = c
	cs.Notify()
}

// Clear takes a condition down.
func (cs *Conditions) Clear(code Code, subject string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, stands := cs.standing[key{code, subject}]; stands {
		delete(cs.standing, key{code, subject})
		cs.Notify()
	}
}

// Replace makes messages, by subject, the only conditions of this code.
func (cs *Conditions) Replace(code Code, messages map[string]string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for k := range cs.standing {
		if _, keep := messages[k.subject]; k.code == code && !keep {
			delete(cs.standing, k)
			cs.Notify()
		}
	}
	for subject, message := range messages {
		cs.raise(code, subject, message)
	}
}

// Reporter returns a function that raises the condition for an error and clears it for nil.
func (cs *Conditions) Reporter(code Code, subject string) func(error) {
	return func(err error) {
		if err == nil {
			cs.Clear(code, subject)
			return
		}
		cs.Raise(code, subject, err.Error())
	}
}

// List returns all that stand, symptoms included.
func (cs *Conditions) List() []Condition {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.SortedFunc(maps.Values(cs.standing), func(x, y Condition) int {
		return cmp.Or(cmp.Compare(x.Code, y.Code), cmp.Compare(x.Subject, y.Subject))
	})
}

// New returns a condition as the catalogue describes it.
func New(code Code, subject, message string) Condition {
	k := catalogue[code]
	if code == PeerLost && subject != "" {
		k.remedy = strings.ReplaceAll(k.remedy, "NAME", subject)
	}
	return Condition{Code: code, Subject: subject, Message: message, Remedy: k.remedy, Blocks: k.blocks, Since: time.Now()}
}

// Causes leaves out the conditions that another in the list explains.
func Causes(all []Condition) []Condition {
	raised := map[Code]bool{}
	for _, c := range all {
		raised[c.Code] = true
	}
	causes := []Condition{}
	for _, c := range all {
		if !slices.ContainsFunc(catalogue[c.Code].causes, func(cause Code) bool { return raised[cause] }) {
			causes = append(causes, c)
		}
	}
	return causes
}

// Ready reports whether none of the conditions keeps the node from running pods.
func Ready(all []Condition) bool {
	return !slices.ContainsFunc(all, func(c Condition) bool { return c.Blocks })
}
