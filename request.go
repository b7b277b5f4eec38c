package steady

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/steady-http/steady/internal/repeat"
	"github.com/steady-http/steady/strategies"
)

// PerRequest returns a context whose calls use the given options, on top of any that ctx already has.
func PerRequest(ctx context.Context, options RequestOptions) context.Context {
	return strategies.PerRequest(ctx, options)
}

// SafeToRepeat returns a copy of req that may be retried whatever its method, and
// hedged unless it has an Idempotency-Key. It is [RepeatWrite] at [WritesAlways].
func SafeToRepeat(req *http.Request) *http.Request { return RepeatWrite(req, WritesAlways) }

// RepeatWrite returns a copy of req that uses the given step in place of
// Retry.Writes. A higher step holds for that request and its shallow copies alone.
// A lower one also binds its clones and redirects, and whatever reuses its context.
func RepeatWrite(req *http.Request, step Writes) *http.Request {
	return strategies.RepeatWrite(req, step)
}

// KeyedWrite returns a copy of req at [WritesIdempotent] that has an
// Idempotency-Key: req's own, or else a new one. The caller can read the key from
// the copy's header, to ask the server later what became of the write.
func KeyedWrite(req *http.Request) *http.Request {
	if !repeat.HasKey(req) {
		req = repeat.WithKey(req, repeat.NewKey())
	}
	return RepeatWrite(req, WritesIdempotent)
}

// SetFileBody makes a whole regular file the body of req, in a way that can be
// sent again. Nothing is buffered and no offset is shared. The caller closes the
// file when the call is over, and does not change it before then.
func SetFileBody(req *http.Request, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("steady: only a regular file can be sent again")
	}
	open := func() io.ReadCloser {
		if info.Size() == 0 {
			return http.NoBody
		}
		return io.NopCloser(io.NewSectionReader(file, 0, info.Size()))
	}
	req.ContentLength, req.Body = info.Size(), open()
	req.GetBody = func() (io.ReadCloser, error) { return open(), nil }
	return nil
}
