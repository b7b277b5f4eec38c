package strategies

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/http"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// classify asks the classifiers, about an outcome that is theirs to judge.
func (c *call) classify(req *http.Request, resp *http.Response, err error) {
	switch custom := c.stack.config.Classifier; {
	case c.function != nil:
		c.verdict = c.function.classify(err, c.reason)
	case custom != nil:
		c.verdict = custom(req, resp, err)
	default:
		c.verdict = classify.Default(req, resp, err)
	}
	c.health = c.verdict
	if c.breakerClassifier != nil && c.function == nil {
		c.health = c.breakerClassifier(req, resp, err)
	}
}

func (c *call) judgeResponse(req *http.Request, resp *http.Response) {
	c.classify(req, resp, nil)
	if c.verdict == classify.Healthy {
		return
	}
	c.reason = ReasonStatus
	if c.retryAfter, c.hasRetryAfter = classify.RetryAfter(resp.Header); c.hasRetryAfter {
		c.reason = ReasonRetryAfter
	}
	// The server tired of waiting for the caller's own upload.
	if upload := c.lastUpload; upload != nil && resp.StatusCode == http.StatusRequestTimeout && upload.reading.Load() {
		c.health = classify.Ignored
	}
}

// judgeError finds whose fault an error is, and returns the error for the caller.
func (c *call) judgeError(a *attempt, req *http.Request, err error, start clock.Instant) error {
	c.verdict, c.health, c.hasRetryAfter = classify.Ignored, classify.Ignored, false
	var timeout *TimeoutError
	if a != nil {
		timeout = a.timedOut(c.now)
		if timeout == nil && c.now >= c.ownDeadline() {
			// The same timeout runs above a user's layer too, and may have rung there first.
			timeout = expiry(a.Context)
		}
	}
	if upload := a.upload(); upload != nil {
		abandoned := c.abandoned() != ""
		if timeout != nil || abandoned {
			upload.noteStall()
		}
		// The base may hear first that the caller has left, and end the Read by closing.
		if upload.atFault.Load() || abandoned && upload.cutOff.Load() {
			c.excused.Store(true)
		}
		upload.Close()
	}
	excused := c.excused.Load()
	given := c.now.Sub(a.upload().since(start))
	hadFairChance := !excused && given >= c.host.Value.latency.fairChance()

	if timeout != nil {
		timeout.LastStatus, timeout.LastErr = c.previous.status, c.previous.err
		err, c.reason = timeout, timeout.Reason
		if a.observedBy != nil {
			c.emit(Event{Kind: EventTimeout, Reason: timeout.Reason, Duration: timeout.Limit})
		}
		if !excused {
			c.classify(req, nil, err)
		}
		// Most of what the transport ever allows is a fair chance, however short that is.
		hadMostOfIt := c.options.TotalTimeout == nil && given > timeout.Limit/2
		if timeout.Reason == ReasonTotalTimeout && !hadFairChance && !hadMostOfIt {
			c.health = classify.Ignored
		}
		return err
	}
	if c.reason = c.abandoned(); c.reason != "" {
		if c.reason == ReasonDeadline && hadFairChance {
			c.classify(req.WithContext(timeoutAware{c.ctx}), nil, err)
			c.verdict = classify.Ignored
		}
		return err
	}
	if c.reason = reasonFor(err); excused {
		c.reason = ReasonRequest
	} else if !c.reason.refusal() {
		c.classify(req, nil, err)
	}
	return err
}

// reasonFor names an error without quoting it: its text may hold a URL.
func reasonFor(err error) Reason {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Reason
	}
	if timeout, ok := errors.AsType[*TimeoutError](err); ok {
		return cmp.Or(timeout.Reason, ReasonError)
	}
	if errors.As(err, new(*net.DNSError)) {
		return ReasonDNS
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
		return ReasonTLS
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return ReasonConnect
	}
	return ReasonError
}
