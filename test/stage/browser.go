package stage

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rove/test/lab"
)

// Browser is a tab of Debian's Chromium, without a display, which is driven over the DevTools protocol.
type Browser struct {
	host     *lab.Host
	process  *lab.Process
	requests *os.File
	answers  *os.File
	reader   *bufio.Reader
	session  string
	calls    int
	// Errors are what the page has thrown, or was refused, so far.
	Errors []string
}

// NewBrowser starts one on a host.
func NewBrowser(h *lab.Host) *Browser {
	h.Helper()
	const folder = "/var/tmp/chromium"
	h.Run("sh", "-ec", `mkdir $0; mkfifo $0/requests $0/answers`, folder)
	open := func(name string) *os.File {
		pipe, err := os.OpenFile(h.Path(folder+"/"+name), os.O_RDWR, 0)
		h.Must(err)
		h.Cleanup(func() { pipe.Close() })
		return pipe
	}
	b := &Browser{host: h, requests: open("requests"), answers: open("answers")}
	b.reader = bufio.NewReader(b.answers)
	b.process = h.Start("TMPDIR="+folder, "sh", "-c", `exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars \
		--no-first-run --disable-background-networking --disable-component-update --user-data-dir=$0/profile --remote-debugging-pipe 3<$0/requests 4>$0/answers`, folder)
	tab := call[struct{ TargetID string }](b, "Target.createTarget", `{"url": "about:blank"}`)
	b.session = call[struct{ SessionID string }](b, "Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID)).SessionID
	call[struct{}](b, "Runtime.enable", "{}")
	call[struct{}](b, "Log.enable", "{}")
	return b
}

// devtoolsMessage is a request, its answer, or an event.
type devtoolsMessage struct {
	ID      int             `json:"id,omitempty"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

func call[Result any](b *Browser, method, params string) (result Result) {
	b.host.Helper()
	b.calls++
	request, err := json.Marshal(devtoolsMessage{ID: b.calls, Session: b.session, Method: method, Params: json.RawMessage(params)})
	b.host.Must(err)
	_, err = b.requests.Write(append(request, 0))
	b.host.Must(err)
	b.host.Must(b.answers.SetReadDeadline(time.Now().Add(time.Minute)))
	for {
		text, err := b.reader.ReadBytes(0)
		if err != nil {
			b.host.Fatalf("Chromium does not answer %s: %v\n%s", method, err, b.process.Output())
		}
		var m devtoolsMessage
		b.host.Must(json.Unmarshal(text[:len(text)-1], &m))
		switch {
		case m.Method == "Runtime.exceptionThrown", m.Method == "Log.entryAdded" && strings.Contains(string(m.Params), `"level":"error"`):
			b.Errors = append(b.Errors, string(m.Params))
		case m.ID == b.calls && m.Error != nil:
			b.host.Fatalf("Chromium refuses %s: %s", method, m.Error)
		case m.ID == b.calls:
			b.host.Must(json.Unmarshal(m.Result, &result))
			return result
		}
	}
}

// Open goes to a URL.
func (b *Browser) Open(url string) {
	b.host.Helper()
	call[struct{}](b, "Page.navigate", fmt.Sprintf(`{"url": %q}`, url))
}

// Eval returns the value of a JavaScript expression, as a string.
func (b *Browser) Eval(expression string) (string, error) {
	b.host.Helper()
	answer := call[struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}](b, "Runtime.evaluate", fmt.Sprintf(`{"expression": %q}`, "String("+expression+")"))
	if answer.ExceptionDetails != nil {
		return "", fmt.Errorf("%s: %s", expression, answer.ExceptionDetails)
	}
	return answer.Result.Value, nil
}

// Screen is what a page is looked at on.
type Screen struct {
	Width, Height int
	Dark          bool
}

// Use shows the tab on a screen.
func (b *Browser) Use(s Screen) {
	b.host.Helper()
	scheme := map[bool]string{false: "light", true: "dark"}[s.Dark]
	call[struct{}](b, "Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, s.Width, s.Height))
	call[struct{}](b, "Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
	// The page draws its arcs again once it is told of the new size.
	call[struct{}](b, "Runtime.evaluate", `{"expression": "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))", "awaitPromise": true}`)
}

// Screenshot saves the screen in screenshots/, beside the built programs.
func (b *Browser) Screenshot(name string) {
	b.host.Helper()
	picture := call[struct{ Data []byte }](b, "Page.captureScreenshot", "{}")
	folder := filepath.Join(lab.Bin(), "screenshots")
	b.host.Must(os.MkdirAll(folder, 0o755))
	b.host.Must(os.WriteFile(filepath.Join(folder, name+".png"), picture.Data, 0o644))
}
