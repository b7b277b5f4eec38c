package httptestutil_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady/httptestutil"
)

func TestDelaysOfZeroSideBySideDoNotCrashTheRaceDetector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, calls = 8, 20_000
		var served atomic.Int32
		step := httptestutil.Delay(0, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
		var running sync.WaitGroup
		for range callers {
			running.Go(func() {
				req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
				for range calls {
					step.ServeHTTP(nil, req)
				}
			})
		}
		running.Wait()
		assert.EqualValues(t, callers*calls, served.Load())
	})
}
