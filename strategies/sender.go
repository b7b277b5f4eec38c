package strategies

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A sender is where a call leaves our layers, for the base or for a layer that
// is not ours. It makes one attempt on the terms that the layers above noted.
type sender struct {
	next     http.RoundTripper
	handover *handover // set if next is a layer and not the base
}

func (s *sender) send(c *call, req *http.Request) (resp *http.Response, err error) {
	if c.function != nil && s.handover != nil {
		return s.handover.below.send(c, req)
	}
	if err := c.interrupted(); err != nil {
		return nil, err
	}

	start := c.now
	c.result = result{sent: true, patience: c.ownDeadline().Sub(start)}
	var resends int32
	if s.handover == nil {
		resends = c.earlier.attempts + c.attempts.Add(1) - 1
	}
	var a *attempt // nil if it is sent plain
	if s.handover == nil && resends == 0 && c.plain(req) {
		resp, err = s.sendPlain(c, req)
	} else {
		a = newAttempt(c, req, s.handover, resends)
		bodyInUse := false
		defer func() {
			if !bodyInUse {
				a.release()
			}
		}()
		if c.function != nil {
			err = c.function.run(c, a)
		} else if resp, err = s.exchange(c, a, req); err == nil {
			resp, bodyInUse, err = c.receive(a, req, resp)
		}
	}
	c.now, c.pending = clock.Now(), resp
	if err != nil {
		err = c.judgeError(a, req, err, start)
	}
	if s.handover == nil {
		c.account(resp, resends, start)
	} else if !c.unsent && !c.reason.refusal() {
		c.arrived.Store(true) // the layer may have sent it past us, or not have waited
	}
	return resp, err
}

// mended returns a response with a body, or an error, whatever the base returned.
func mended(resp *http.Response, err error) (*http.Response, error) {
	switch {
	case err != nil:
		closeResponse(resp)
		return nil, err
	case resp == nil:
		return nil, errors.New("steady: the base RoundTripper returned neither a response nor an error")
	case resp.Body == nil:
		resp.Body = http.NoBody
	}
	return resp, nil
}

// exchange hands the attempt's copy of the request to the next RoundTripper.
func (s *sender) exchange(c *call, a *attempt, req *http.Request) (*http.Response, error) {
	var ctx context.Context = a
	var trace *connectionTrace
	if c.needsProof || c.report != nil && !classify.SafeMethod(req.Method) {
		trace = new(connectionTrace)
		ctx = trace.attach(ctx)
	}
	a.copyRequest(ctx, req, c.body)
	c.body = nil
	if c.prepare != nil {
		a.extra().preparing.Store(true)
	}
	a.start(c.now)

	if c.prepare != nil {
		if err := c.prepareAttempt(a); err != nil {
			return nil, err
		}
		a.extras.preparing.Store(false)
	}
	a.watchResends()
	resp, err := a.roundTrip(s.next)
	c.lastUpload = a.upload()
	if trace != nil {
		c.unsent = err != nil && trace.wanted.Load() && trace.got.Load() == 0
		c.resent = trace.got.Load() > 1
	}
	return mended(resp, err)
}

// receive buffers and judges a response while the attempt's timeouts still run.
// It reports whether the body now owns the attempt.
func (c *call) receive(a *attempt, req *http.Request, resp *http.Response) (_ *http.Response, watched bool, err error) {
	watched = a.watchBody(resp, c.idle.Stream)
	kept := false
	defer func() {
		if !kept {
			closeResponse(resp)
		}
	}()
	// http.Client reads a redirect's body before the next hop, so that is part of the call.
	a.coversBody = c.coversBody || redirects(resp)
	if !a.step.CompareAndSwap(awaitingHeaders, judgingResponse) {
		return nil, false, a.timeout()
	}
	if watched && c.buffer > 0 {
		if err := a.bufferBody(resp, c.buffer); err != nil {
			return nil, false, err
		}
	}
	c.judgeResponse(req, resp)
	// A body that was read to its end has released the attempt already.
	if !a.step.CompareAndSwap(judgingResponse, delivered) && a.step.Load() != released {
		return nil, false, a.timeout()
	}
	a.body.unreported = true
	kept = true
	return resp, watched, nil
}

// account notes an attempt that went to the base.
func (c *call) account(resp *http.Response, resends int32, start clock.Instant) {
	if c.verdict == classify.Healthy {
		c.host.Value.latency.observe(c.now.Sub(c.lastUpload.since(start)))
	}
	if !c.observed {
		return
	}
	if !c.unsent {
		c.arrived.Store(true)
	}
	c.emit(Event{
		Kind: EventAttempt, Attempt: int(resends-c.earlier.attempts) + 1,
		Status: statusOf(resp), Verdict: c.verdict, Reason: c.reason, Duration: c.now.Sub(start),
	})
}

// A connectionTrace proves that a request was never sent: the base asked for a
// connection and never got one. A dial error proves nothing, since net/http may
// have been redialling after a first send; nor does a base that reports nothing.
type connectionTrace struct {
	wanted atomic.Bool
	got    atomic.Int32
}

func (t *connectionTrace) attach(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { t.wanted.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { t.got.Add(1) },
	})
}
