package httptestutil

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// ErrChaos matches every error that a [Chaos] injects.
var ErrChaos = errors.New("httptestutil: injected fault")

var errCut = fmt.Errorf("%w: %w", ErrChaos, io.ErrUnexpectedEOF)

// Faults says what a [Chaos] injects. The zero value injects nothing.
//
// Each rate is a share of all requests, from 0 to 1. A request meets at most
// one of error, status and cut, so those three rates may add up to 1 at most.
// Latency is drawn apart, and comes before any of them.
type Faults struct {
	// ErrorRate is the share of requests that fail with [ErrChaos], unsent.
	ErrorRate float64

	// StatusRate is the share of requests that are answered with Status, unsent.
	StatusRate float64
	// Status is from 400 to 599. It is required if StatusRate is set.
	Status int

	// CutRate is the share of requests whose response body, if there is one,
	// fails with an error that matches [ErrChaos] and [io.ErrUnexpectedEOF].
	// Upgraded connections are spared.
	CutRate float64
	// CutAfter is the number of bytes before the cut. A shorter body fails at its end.
	CutAfter int64

	// LatencyRate is the share of requests that first wait for Latency.
	LatencyRate float64
	// Latency is required if LatencyRate is set.
	Latency time.Duration
}

func (f Faults) validate() error {
	var errs []error
	require := func(ok bool, field string, value any, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s is %v, must be %s", field, value, want))
		}
	}
	requireRate := func(field string, rate float64) {
		require(rate >= 0 && rate <= 1, field, rate, "from 0 to 1")
	}
	requireRate("ErrorRate", f.ErrorRate)
	requireRate("StatusRate", f.StatusRate)
	requireRate("CutRate", f.CutRate)
	requireRate("LatencyRate", f.LatencyRate)
	if len(errs) == 0 {
		const roundingError = 1e-9
		sum := f.ErrorRate + f.StatusRate + f.CutRate
		require(sum <= 1+roundingError, "ErrorRate + StatusRate + CutRate", sum, "at most 1")
	}
	require(f.Status >= 400 && f.Status <= 599 || f.Status == 0 && f.StatusRate == 0, "Status", f.Status, "from 400 to 599")
	require(f.CutAfter >= 0, "CutAfter", f.CutAfter, "0 or more")
	require(f.Latency > 0 || f.Latency == 0 && f.LatencyRate == 0, "Latency", f.Latency, "positive")
	if len(errs) > 0 {
		return fmt.Errorf("httptestutil: invalid faults: %w", errors.Join(errs...))
	}
	return nil
}

// Chaos is a layer that injects faults at random. It is safe for concurrent
// use. Create one with [NewChaos].
type Chaos struct {
	mu     sync.Mutex
	faults Faults
	random *rand.Rand
}

// NewChaos returns a layer that injects faults. With the same seed and faults,
// the n-th request meets the same fate on every run. The error names every
// invalid field.
func NewChaos(seed uint64, faults Faults) (*Chaos, error) {
	c := &Chaos{random: rand.New(rand.NewPCG(seed, 0))}
	if err := c.Set(faults); err != nil {
		return nil, err
	}
	return c, nil
}

// Set replaces the faults for requests that start from now on; Faults{} turns
// them off. Invalid faults are refused and change nothing.
func (c *Chaos) Set(faults Faults) error {
	if err := faults.validate(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = faults
	return nil
}

// Wrap returns a transport that injects c's faults in front of next.
// All transports of one Chaos share its faults and its random sequence.
func (c *Chaos) Wrap(next http.RoundTripper) http.RoundTripper {
	return &layer{next: next, RoundTripFunc: func(req *http.Request) (*http.Response, error) {
		return c.roundTrip(next, req)
	}}
}

func (c *Chaos) roundTrip(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	// Both are always drawn, so that changing a rate does not shift the sequence.
	c.mu.Lock()
	faults, latencyDraw, draw := c.faults, c.random.Float64(), c.random.Float64()
	c.mu.Unlock()

	err := context.Cause(req.Context())
	if err == nil && latencyDraw < faults.LatencyRate {
		err = sleep(req.Context(), faults.Latency)
	}
	if err == nil && draw < faults.ErrorRate {
		err = ErrChaos
	}
	if err != nil {
		closeRequestBody(req)
		return nil, err
	}
	if draw < faults.ErrorRate+faults.StatusRate {
		closeRequestBody(req)
		return statusResponse(req, faults.Status), nil
	}

	resp, err := next.RoundTrip(req)
	if err == nil && draw < faults.ErrorRate+faults.StatusRate+faults.CutRate && hasBody(req, resp) {
		resp.Body = &cutBody{Reader: io.LimitReader(resp.Body, faults.CutAfter), Closer: resp.Body}
	}
	return resp, err
}

// statusResponse is what the step Status(code) would have answered.
func statusResponse(req *http.Request, code int) *http.Response {
	body := statusBody(code)
	resp := &http.Response{
		Status:        fmt.Sprintf("%d %s", code, http.StatusText(code)),
		StatusCode:    code,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{"Content-Type": {"text/plain; charset=utf-8"}},
		Body:          io.NopCloser(strings.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}
	if req.Method == http.MethodHead {
		resp.Body = http.NoBody
	}
	return resp
}

// hasBody cannot rely on http.NoBody, which HTTP/2 does not use, nor on
// ContentLength, which fake transports tend to leave at zero.
func hasBody(req *http.Request, resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusSwitchingProtocols, http.StatusNoContent, http.StatusNotModified:
		return false
	}
	return req.Method != http.MethodHead && resp.Header.Get("Content-Length") != "0" &&
		resp.Body != nil && resp.Body != http.NoBody
}

// cutBody fails where its Reader ends.
type cutBody struct {
	io.Reader
	io.Closer
}

func (b *cutBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err == io.EOF {
		err = errCut
	}
	return n, err
}
