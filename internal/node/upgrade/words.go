package upgrade

import (
	"bytes"
	"regexp"
	"sync"
)

// lastWords keeps the line of a program's errors that best says why it ended.
type lastWords struct {
	mu         sync.Mutex
	line, best []byte
	// fatal is whether best begins a failure. A traceback follows that, and says less.
	fatal bool
}

var fatalLine = regexp.MustCompile(`^(rove:|panic:|fatal error:|SIG[A-Z]+:)`)

const longestLine = 400

func (w *lastWords) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for part := range bytes.Lines(p) {
		w.line = append(w.line, part[:min(len(part), longestLine-len(w.line))]...)
		if text := bytes.TrimSpace(w.line); len(text) > 0 && !w.fatal {
			w.best = bytes.Clone(text)
		}
		if bytes.HasSuffix(part, []byte("\n")) {
			w.fatal = fatalLine.Match(w.best)
			w.line = nil
		}
	}
	return len(p), nil
}

// quoted returns them as the end of a message, or nothing.
func (w *lastWords) quoted() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.best) == 0 {
		return ""
	}
	return ": " + string(w.best)
}
