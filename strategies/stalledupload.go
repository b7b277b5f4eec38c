package strategies

import (
	"context"
	"net/http"
	"time"
)

// closeGrace is how long to wait for a Close that is itself stuck behind the Read.
const closeGrace = 10 * time.Millisecond

// roundTrip sends the attempt, and returns when it ends even if its upload is
// stuck. HTTP/1.1 waits for a Read of the body whatever the context says, and
// closing does not unblock every body: not the one that a reverse proxy passes on.
func (a *attempt) roundTrip(next http.RoundTripper) (*http.Response, error) {
	if u := a.upload(); u == nil || !u.mayBlock {
		return next.RoundTrip(&a.req)
	}

	var (
		resp     *http.Response
		err      error
		panicked any
	)
	returned, abandoned := make(chan struct{}), make(chan struct{})
	go func() {
		defer func() {
			panicked = recover()
			select {
			case returned <- struct{}{}:
			case <-abandoned:
				closeResponse(resp)
			}
		}()
		resp, err = next.RoundTrip(&a.req)
	}()

	select {
	case <-returned:
	case <-a.Done():
		u := a.upload() // another one by now, if net/http has resent the request
		if u.abort(); u.stuck() {
			close(abandoned)
			return nil, context.Cause(a)
		}
		<-returned
	}
	if panicked != nil {
		panic(panicked) // on the caller's goroutine, where it can be recovered
	}
	return resp, err
}

// stuck reports whether a Read is still under way after Close.
func (u *upload) stuck() bool {
	select {
	case <-u.sourceClosed:
	case <-time.After(closeGrace):
	}
	return u.reading.Load()
}
