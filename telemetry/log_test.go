package telemetry_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/telemetry"
)

type logbook struct{ bytes.Buffer }

type line struct {
	Level, Msg, Key string
	Suppressed      int
}

func (l *logbook) logger() *slog.Logger {
	return slog.New(slog.NewJSONHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// lines returns those whose message starts with prefix.
func (l *logbook) lines(t *testing.T, prefix string) (all []line) {
	t.Helper()
	for text := range bytes.Lines(l.Bytes()) {
		var entry line
		require.NoError(t, json.Unmarshal(text, &entry))
		if entry.Msg = strings.TrimPrefix(entry.Msg, "steady: "); strings.HasPrefix(entry.Msg, prefix) {
			all = append(all, entry)
		}
	}
	return all
}

func (l *logbook) messages(t *testing.T, prefix string) (all []string) {
	t.Helper()
	for _, entry := range l.lines(t, prefix) {
		all = append(all, entry.Level+" "+entry.Msg)
	}
	return all
}

func TestEachEventIsLogged(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log logbook
				s.run(t.Context(), newTransport(t, s.options(t), telemetry.Log(log.logger())))
				synctest.Wait()
				assert.Equal(t, s.log, log.messages(t, ""))
			})
		})
	}
}

const opened, closed = "WARN breaker open", "INFO breaker closed"

func TestAnOutageDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		transport := newTransport(t, touchy, telemetry.Log(log.logger()))
		for range 70 * 20 { // 70 s, in which every fifth call is a probe
			get(transport, api+"/503")
			time.Sleep(50 * time.Millisecond)
		}
		get(transport, api)

		assert.Equal(t, []string{opened, opened, opened, closed}, log.messages(t, "breaker"))
		first := line{Level: "WARN", Msg: "call refused", Key: api}
		later := first
		later.Suppressed = 30*16 - 1
		assert.Equal(t, []line{first, later, later}, log.lines(t, "call refused"))
		assert.LessOrEqual(t, len(log.lines(t, "")), 13)
	})
}

func TestAFlappingBreakerIsLoggedInPairs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		transport := newTransport(t, touchy, telemetry.Log(log.logger()))
		for range 60 * 4 {
			get(transport, api+"/503")
			time.Sleep(250 * time.Millisecond)
			get(transport, api)
		}
		assert.Equal(t, []string{opened, closed, opened, closed}, log.messages(t, "breaker"))
	})
}

func TestManyFailingHostsDoNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		transport := newTransport(t, touchy, telemetry.Log(log.logger()))
		const hosts = 3000
		for i := range hosts {
			get(transport, fmt.Sprintf("http://host%d.test/503", i))
		}
		assert.Less(t, len(log.lines(t, "")), 110)

		get(transport, "http://host0.test/") // refused
		time.Sleep(time.Second)
		get(transport, "http://host0.test/")
		assert.Len(t, log.lines(t, "breaker closed"), 1, "an outage that was logged has its end logged")

		log.Reset()
		time.Sleep(time.Minute)
		get(transport, "http://new1.test/503")
		get(transport, "http://new2.test/503")
		assert.Len(t, log.lines(t, "breaker open"), 2, "old hosts make way")
	})
}

func TestManualChangesAreAlwaysLoggedButNotByTheThousand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		transport := newTransport(t, telemetry.Log(log.logger()))
		for range 2 {
			require.NoError(t, transport.Breakers().Isolate(api))
			require.NoError(t, transport.Breakers().Reset(api))
		}
		const isolated = "WARN breaker isolated"
		assert.Equal(t, []string{isolated, closed, isolated, closed}, log.messages(t, ""))

		for i := range 2000 {
			get(transport, fmt.Sprintf("http://host%d.test", i))
		}
		transport.Breakers().IsolateAll()
		assert.Less(t, len(log.lines(t, "")), 110)
	})
}

func TestTransportsDoNotSilenceEachOther(t *testing.T) {
	var log logbook
	option := telemetry.Log(log.logger())
	get(newTransport(t, noRetries, option, steady.WithName("a")), api+"/500")
	get(newTransport(t, noRetries, option, steady.WithName("b")), api+"/500")
	assert.Len(t, log.lines(t, "call failed"), 2)
}

func TestNilMeansTheDefaultLoggerAndNoSecretIsLogged(t *testing.T) {
	var log logbook
	transport := newTransport(t, noRetries, telemetry.Log(nil))
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(log.logger())
	get(transport, "http://user:secret@api.test/500?token=secret")
	assert.Len(t, log.lines(t, "call failed"), 1)
	assert.NotContains(t, log.String(), "secret")
}
