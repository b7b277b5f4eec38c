package bench

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/steady-http/steady/httptestutil"
)

var (
	smallBody = []byte("{}")
	errStatus = errors.New("the status is not 200")
)

func get(ctx context.Context, url string) *http.Request {
	return must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
}

// consume reads and closes a response, and fails unless it is a 200.
func consume(resp *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return errStatus
	}
	return nil
}

// A wireBody, like a real one, has no WriteTo by which a copy could skip the reading.
type wireBody struct{ content bytes.Reader }

func (b *wireBody) Read(p []byte) (int, error) { return b.content.Read(p) }
func (b *wireBody) Close() error               { return nil }

func response(req *http.Request, status int, body []byte) *http.Response {
	return &http.Response{
		StatusCode: status, Header: http.Header{}, Request: req,
		Body: &wireBody{*bytes.NewReader(body)}, ContentLength: int64(len(body)),
	}
}

// instant is a base that answers at once. Like http.Transport it derives a
// context and polls it, so a wrapper pays for its own context as it would in earnest.
func instant(status int, body []byte) httptestutil.RoundTripFunc {
	return func(req *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithCancelCause(req.Context())
		defer cancel(nil)
		if req.Body != nil {
			defer req.Body.Close()
			if _, err := io.Copy(io.Discard, struct{ io.Reader }{req.Body}); err != nil {
				return nil, err
			}
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		default:
			return response(req, status, body), nil
		}
	}
}

var (
	healthyBase = instant(http.StatusOK, smallBody)
	failingBase = instant(http.StatusServiceUnavailable, smallBody)
)
