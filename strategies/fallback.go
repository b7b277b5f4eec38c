package strategies

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/stale"
)

// Fallback answers in place of a call that ended in a transient failure or was
// refused. It never does once the caller has given up.
type Fallback struct {
	// LastGood, if set, remembers good responses and is asked first.
	LastGood *LastGood
	// Func gets the request, whose body is spent, and its response or error. It
	// returns another response or error, or passes on what it got. Whatever it
	// replaces is closed for it, and a response needs no more than a status and a body.
	Func func(*http.Request, *http.Response, error) (*http.Response, error)
}

const fallbackHeader = "Steady-Fallback"

// IsFallback reports whether a response came from a [Fallback], which marks it
// with the header Steady-Fallback.
func IsFallback(resp *http.Response) bool { return resp != nil && len(resp.Header[fallbackHeader]) > 0 }

// Wrap implements [Layer].
func (o Fallback) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o Fallback) validate(v *validator) {
	v.require(o.LastGood == nil || o.LastGood.store != nil, "Fallback.LastGood", "must come from NewLastGood")
}

func (o Fallback) attach(_ *Stack, next stage) stage {
	if o.LastGood == nil && o.Func == nil {
		return next
	}
	return &fallbackStage{o, next}
}

type fallbackStage struct {
	Fallback
	next stage
}

func (s *fallbackStage) send(c *call, req *http.Request) (*http.Response, error) {
	if c.function != nil {
		return s.next.send(c, req)
	}
	var asked stale.Version
	if s.LastGood != nil {
		asked = s.LastGood.store.Version()
	}
	resp, err := s.next.send(c, req)
	if c.verdict != classify.Transient && !c.reason.refusal() || c.abandoned() != "" {
		if s.LastGood != nil && resp != nil {
			s.LastGood.store.Observe(req, resp, asked)
		}
		return resp, err
	}

	resp, replaced, err := s.replace(req, resp, err)
	c.now = clock.Now()
	if replaced {
		resp = complete(resp, req)
		c.fellBack.Store(true)
		c.verdict = classify.Ignored // there is nothing left to retry
		c.emit(Event{Kind: EventFallback, Status: resp.StatusCode, Reason: c.reason})
	}
	return resp, err
}

// replace asks for a substitute, and closes the original unless it is passed on.
func (s *fallbackStage) replace(req *http.Request, original *http.Response, failure error) (_ *http.Response, replaced bool, _ error) {
	var before http.Response
	if original != nil {
		before = *original
	}
	unused := before.Body
	defer func() { closeBody(unused) }()

	if s.LastGood != nil {
		if stored := s.LastGood.store.Serve(req, before.StatusCode); stored != nil {
			return stored, true, nil
		}
	}
	answer, err := original, failure
	if s.Func != nil {
		answer, err = s.Func(req, original, failure)
	}
	if err != nil {
		if answer != original {
			closeResponse(answer)
		}
		return nil, false, err
	}
	if answer == nil {
		answer, err = original, failure
	}
	if answer == nil {
		return nil, false, err
	}

	replaced = answer != original || answer.StatusCode != before.StatusCode || answer.Body == nil
	size, selfContained := inMemory(answer.Body)
	switch {
	case answer.Body == before.Body:
		unused = nil
	case selfContained, absent(answer.Body):
		replaced = replaced || size != before.ContentLength
	case original != nil && answer.Body == original.Body:
		// The new body may be reading from the old one, as after classify.Peek.
		afterBody(answer, func() { before.Body.Close() })
		unused = nil
		if replaced && answer.ContentLength == before.ContentLength {
			answer.ContentLength = -1
		}
	}
	return answer, replaced, nil
}

// complete fills in what clients and proxies expect of a response, in a copy,
// since a fallback may hand out one value many times.
func complete(partial *http.Response, req *http.Request) *http.Response {
	resp := *partial
	resp.Request, resp.Header = req, cloneHeader(resp.Header)
	resp.Header.Set(fallbackHeader, "true")
	if resp.StatusCode == 0 {
		resp.StatusCode = http.StatusOK
	}
	if code := strconv.Itoa(resp.StatusCode); !strings.HasPrefix(resp.Status, code) {
		resp.Status = code + " " + http.StatusText(resp.StatusCode)
	}
	if resp.Proto == "" {
		resp.Proto, resp.ProtoMajor, resp.ProtoMinor = "HTTP/1.1", 1, 1
	}
	if resp.Body == nil {
		resp.Body, resp.ContentLength = http.NoBody, 0
	} else if size, ok := inMemory(resp.Body); ok {
		resp.ContentLength = size
	} else if resp.ContentLength == 0 && resp.Body != http.NoBody {
		resp.ContentLength = -1
	}
	if resp.ContentLength < 0 || resp.Header.Get("Content-Length") != strconv.FormatInt(resp.ContentLength, 10) {
		resp.Header.Del("Content-Length")
	}
	if req.Method == http.MethodHead {
		resp.Body.Close()
		resp.Body = http.NoBody
	}
	return &resp
}
