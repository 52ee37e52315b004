package apihooks

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestHandlerIsKeptOnlyWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		builds := 0
		lazy := &OnDemand{Keep: time.Minute, Build: func() http.Handler {
			builds++
			return http.NotFoundHandler()
		}}
		for i, step := range []struct {
			pause  time.Duration
			builds int
		}{{time.Hour, 1}, {59 * time.Second, 1}, {59 * time.Second, 1}, {61 * time.Second, 2}} {
			time.Sleep(step.pause)
			answer := httptest.NewRecorder()
			lazy.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
			if builds != step.builds || answer.Code != http.StatusNotFound {
				t.Errorf("request %d: status %d after %d builds, want %d builds", i, answer.Code, builds, step.builds)
			}
		}
	})
}
