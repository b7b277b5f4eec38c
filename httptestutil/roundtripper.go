package httptestutil

import "net/http"

// RoundTripFunc makes a function an [http.RoundTripper]. Like any transport,
// the function has to close the request's body.
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f(req).
func (f RoundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// layer is a function that passes CloseIdleConnections on to next.
type layer struct {
	RoundTripFunc
	next http.RoundTripper
}

func (l *layer) CloseIdleConnections() { closeIdleConnections(l.next) }

func closeIdleConnections(transport http.RoundTripper) {
	(&http.Client{Transport: transport}).CloseIdleConnections()
}

func closeRequestBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}
