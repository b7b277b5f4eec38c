package httptestutil_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/steady-http/steady/httptestutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type configTest func(*testing.T, httptestutil.Config)

var protocols = []httptestutil.Config{{}, {TLS: true}, {HTTP2: true}, {HTTP2: true, TLS: true}}

func inBubbles(t *testing.T, test configTest) {
	for _, cfg := range protocols {
		cfg.InMemory = true
		t.Run(cfg.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, cfg) })
		})
	}
}

func everywhere(t *testing.T, test configTest) {
	inBubbles(t, test)
	for _, cfg := range protocols {
		t.Run(cfg.String(), func(t *testing.T) { test(t, cfg) })
	}
}

func start(t *testing.T, cfg httptestutil.Config, script ...http.Handler) (*httptestutil.Server, *http.Client) {
	server := httptestutil.NewServer(cfg, script...)
	t.Cleanup(server.Close)
	return server, &http.Client{Transport: server.Transport()}
}

func readAll(resp *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func get(t *testing.T, client *http.Client, url string) string {
	t.Helper()
	body, err := readAll(client.Get(url))
	require.NoError(t, err)
	return body
}

func TestScriptRunsInOrderAndRepeatsItsLastStep(t *testing.T) {
	everywhere(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg)
		assert.Equal(t, "status 200", get(t, client, server.URL))
		server.Script(httptestutil.Status(503), httptestutil.Status(204), httptestutil.Respond(200, "hi"))
		for _, want := range []string{"status 503", "", "hi", "hi"} {
			assert.Equal(t, want, get(t, client, server.URL))
		}
		assert.Len(t, server.Requests(), 5)
		assert.Equal(t, 1, server.Connections())
	})
}

func TestRequestsAreRecordedForAnyHost(t *testing.T) {
	everywhere(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg)
		scheme, _, _ := strings.Cut(server.URL, ":")
		before := time.Now()
		resp, err := client.Post(scheme+"://other.test:81/a?b=c", "text/x", strings.NewReader("upload"))
		require.NoError(t, err)
		resp.Body.Close()
		assert.Equal(t, cfg.TLS, resp.TLS != nil)

		got := server.Requests()[0]
		assert.Equal(t, "text/x", got.Header.Get("Content-Type"))
		assert.WithinRange(t, got.Time, before, time.Now())
		assert.Equal(t, httptestutil.Request{
			Method: "POST", Host: "other.test:81", URI: "/a?b=c", Body: []byte("upload"), BodySize: 6,
			Proto:  map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"}[cfg.HTTP2],
			Header: got.Header, Time: got.Time,
		}, got)
	})
}

func TestRecordedBodyIsCapped(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg)
		_, err := readAll(client.Post(server.URL, "", strings.NewReader(strings.Repeat("x", 1<<20+5))))
		require.NoError(t, err)
		assert.Len(t, server.Requests()[0].Body, 1<<20)
		assert.EqualValues(t, 1<<20+5, server.Requests()[0].BodySize)
	})
}

func TestStepRunsBeforeTheUploadEnds(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		source, upload := io.Pipe()
		server, client := start(t, cfg, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			go func() {
				_, _ = io.WriteString(upload, "late")
				upload.Close()
			}()
			httptestutil.Status(200).ServeHTTP(w, r)
		}))
		_, err := readAll(client.Post(server.URL, "", source))
		require.NoError(t, err)
		assert.Equal(t, "late", string(server.Requests()[0].Body))
	})
}

func TestFaultySteps(t *testing.T) {
	everywhere(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg, httptestutil.Reset())
		_, err := client.Get(server.URL)
		require.Error(t, err)

		server.Script(httptestutil.Truncate("0123456789", 4))
		resp, err := client.Get(server.URL)
		require.NoError(t, err)
		assert.EqualValues(t, 10, resp.ContentLength)
		body, err := readAll(resp, nil)
		require.Error(t, err)
		assert.Equal(t, "0123", body)

		for d, want := range map[time.Duration]string{0: "0", time.Minute: "60", 1100 * time.Millisecond: "1.1"} {
			server.Script(httptestutil.RetryAfter(429, d))
			resp, err = client.Get(server.URL)
			require.NoError(t, err)
			resp.Body.Close()
			assert.Equal(t, 429, resp.StatusCode)
			assert.Equal(t, want, resp.Header.Get("Retry-After"))
		}
	})
}

func TestSlowSteps(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg, httptestutil.Delay(time.Minute, httptestutil.Status(201)))
		begin := time.Now()
		assert.Equal(t, "status 201", get(t, client, server.URL))
		assert.Equal(t, time.Minute, time.Since(begin))

		client.Timeout = time.Hour
		server.Script(httptestutil.Hang(), httptestutil.Stall(200, "half"))
		for _, want := range []string{"", "half"} {
			body, err := readAll(client.Get(server.URL))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, want, body)
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestHangStallsAnUpload(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg, httptestutil.Hang())
		client.Timeout = time.Hour
		_, err := client.Post(server.URL, "", io.LimitReader(endless{}, 64<<20))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, server.Requests()[0].BodySize)
	})
}

func TestCloseEndsCallsInFlight(t *testing.T) {
	hijack := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			httptestutil.Hang().ServeHTTP(w, r)
		}
		go io.Copy(io.Discard, conn) //nolint:errcheck // Only its end matters.
	})
	steps := []http.Handler{
		httptestutil.Hang(), httptestutil.Stall(200, "x"), httptestutil.Delay(time.Hour, httptestutil.Status(200)), hijack,
	}
	everywhere(t, func(t *testing.T, cfg httptestutil.Config) {
		arrived, failed := make(chan struct{}), make(chan error)
		server, client := start(t, cfg)
		for _, step := range steps {
			server.Script(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				arrived <- struct{}{}
				step.ServeHTTP(w, r)
			}))
			go func() {
				_, err := readAll(client.Post(server.URL, "", strings.NewReader("x")))
				failed <- err
			}()
			<-arrived
		}
		server.Close()
		for range steps {
			require.Error(t, <-failed)
		}
		_, err := (&http.Client{Transport: server.Transport()}).Get(server.URL)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
}

func TestBubbleEndsAfterAnEarlyAnswerToAnUpload(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(503)
		}))
		resp, err := client.Post(server.URL, "", io.LimitReader(endless{}, 8<<20))
		require.NoError(t, err)
		resp.Body.Close()
		assert.Equal(t, 503, resp.StatusCode)
	})
}

func TestBlackHoleSparesNewConnections(t *testing.T) {
	everywhere(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg)
		get(t, client, server.URL)
		server.BlackHole()
		client.Timeout = 20 * time.Millisecond
		_, err := client.Get(server.URL)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		get(t, &http.Client{Transport: server.Transport()}, server.URL)
		assert.Len(t, server.Requests(), 2)
		assert.Equal(t, 2, server.Connections())
	})
}

func TestBlackHoleSwallowsAnswersAndResets(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		for _, step := range []http.Handler{httptestutil.Status(200), httptestutil.Reset()} {
			server, client := start(t, cfg, httptestutil.Delay(2*time.Second, step))
			time.AfterFunc(time.Second, server.BlackHole)
			client.Timeout = time.Hour
			_, err := client.Get(server.URL)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
	})
}

func TestConnectKeepsPingsAndDropsTheProxy(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, _ := start(t, cfg)
		shared := &tls.Config{MinVersion: tls.VersionTLS13}
		transport := &http.Transport{
			Proxy:           func(*http.Request) (*url.URL, error) { return nil, errors.New("proxy in use") },
			TLSClientConfig: shared,
			HTTP2:           &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: time.Second},
		}
		server.Connect(transport)
		client := &http.Client{Transport: transport}
		get(t, client, server.URL)
		assert.Nil(t, shared.RootCAs)
		assert.Equal(t, shared.MinVersion, transport.TLSClientConfig.MinVersion)

		if cfg.HTTP2 {
			server.BlackHole()
			time.Sleep(7 * time.Second)
			get(t, client, server.URL)
			assert.Equal(t, 2, server.Connections())
		}
	})
}

func TestMistakesInAScriptPanic(t *testing.T) {
	for want, mistake := range map[string]func(){
		"42 is not a status code":                                  func() { httptestutil.Status(42) },
		"Respond got an odd number of header names and values (1)": func() { httptestutil.Respond(200, "", "A") }, //nolint:staticcheck // The mistake under test.
		"RetryAfter got the negative duration -1s":                 func() { httptestutil.RetryAfter(503, -time.Second) },
		"Truncate cannot cut a body of 2 bytes after 2":            func() { httptestutil.Truncate("ab", 2) },
		"Delay got a nil step":                                     func() { httptestutil.Delay(0, nil) },
		"a step of the script is nil":                              func() { httptestutil.NewServer(httptestutil.Config{}, nil) },
	} {
		assert.PanicsWithValue(t, "httptestutil: "+want, mistake)
	}
}
