package classify_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/classify"
)

func newRequest() *http.Request { return httptest.NewRequest("GET", "https://api.test/", nil) }

func TestDefaultOnResponses(t *testing.T) {
	for want, statuses := range map[classify.Verdict][]int{
		classify.Healthy:   {101, 200, 302, 400, 401, 404, 409, 425, 499},
		classify.Transient: {408, 500, 501, 503, 505, 599},
		classify.Ignored:   {429},
	} {
		for _, status := range statuses {
			assert.Equal(t, want, classify.Default(newRequest(), &http.Response{StatusCode: status}, nil), status)
		}
	}
	for value, want := range map[string]classify.Verdict{"0": classify.Transient, "5": classify.Transient, "soon": classify.Ignored} {
		resp := &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {value}}}
		assert.Equal(t, want, classify.Default(newRequest(), resp, nil), value)
	}
}

func TestDefaultOnErrors(t *testing.T) {
	alert := func(code tls.AlertError) error {
		return &net.OpError{Op: "remote error", Err: errors.New(code.Error())}
	}
	for want, errs := range map[classify.Verdict][]error{
		classify.Transient: {
			io.EOF, io.ErrUnexpectedEOF, errors.New("http2: client connection lost"),
			context.DeadlineExceeded, context.Canceled, // the request's context says who gave up
			&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
			&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}},
			alert(80), // internal error
		},
		classify.Ignored: {
			&tls.CertificateVerificationError{Err: io.EOF}, tls.RecordHeaderError{}, http.ErrSchemeMismatch,
			x509.UnknownAuthorityError{}, x509.CertificateInvalidError{}, x509.HostnameError{Certificate: new(x509.Certificate)},
			&net.OpError{Op: "dial", Err: &net.AddrError{Err: "invalid port"}},
			alert(42), alert(70), alert(116),
		},
	} {
		for _, err := range errs {
			assert.Equal(t, want, classify.Default(newRequest(), nil, err), "%v", err)
			assert.Equal(t, want, classify.Default(nil, nil, fmt.Errorf("wrapped: %w", err)), "%v", err)
		}
	}
}

func TestDefaultIgnoresTheCallersCancellation(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(assert.AnError)
	assert.Equal(t, classify.Ignored, classify.Default(newRequest().WithContext(ctx), nil, assert.AnError))
}

func TestDefaultIgnoresWhatNetHTTPWillNotSend(t *testing.T) {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, io.EOF }}
	for name, spoil := range map[string]func(*http.Request){
		"no URL":       func(r *http.Request) { r.URL = nil },
		"no host":      func(r *http.Request) { r.URL.Host = "" },
		"scheme":       func(r *http.Request) { r.URL.Scheme = "ftp" },
		"method":       func(r *http.Request) { r.Method = "GET ALL" },
		"no header":    func(r *http.Request) { r.Header = nil },
		"header name":  func(r *http.Request) { r.Header["Bad:Name"] = []string{"x"} },
		"header value": func(r *http.Request) { r.Header.Set("Token", "x\n") },
	} {
		req := newRequest()
		spoil(req)
		_, err := transport.RoundTrip(req)
		require.NotErrorIs(t, err, io.EOF, name)
		assert.Equal(t, classify.Ignored, classify.Default(req, nil, err), name)
	}

	unusual := newRequest()
	unusual.Method, unusual.Header = "M-SEARCH", http.Header{"X_a.b": {"tab\tand é"}}
	assert.Equal(t, classify.Transient, classify.Default(unusual, nil, io.EOF))
}

func TestSafeMethod(t *testing.T) {
	for _, method := range []string{"", "GET", "HEAD", "OPTIONS", "TRACE", "QUERY"} {
		assert.True(t, classify.SafeMethod(method), method)
	}
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "CONNECT", "get"} {
		assert.False(t, classify.SafeMethod(method), method)
	}
}

func TestVerdictString(t *testing.T) {
	assert.Equal(t, "healthy transient ignored Verdict(9)", fmt.Sprint(classify.Healthy, classify.Transient, classify.Ignored, classify.Verdict(9)))
}

func TestPeekLeavesTheBodyWhole(t *testing.T) {
	resp := &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader("answer"))}
	assert.Empty(t, classify.Peek(resp, -1))
	assert.Equal(t, "ans", string(classify.Peek(resp, 3)))
	assert.Equal(t, "answer", string(classify.Peek(resp, 99)))
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "answer", string(body))

	for _, resp := range []*http.Response{nil, {}, {Body: http.NoBody}, {StatusCode: 101, Body: io.NopCloser(strings.NewReader("frame"))}} {
		assert.Nil(t, classify.Peek(resp, 3))
	}
}
