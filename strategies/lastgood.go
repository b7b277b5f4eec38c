package strategies

import (
	"errors"
	"net/http"
	"time"

	"github.com/steady-http/steady/internal/stale"
)

// LastGood remembers the latest 200 response to each GET, for a [Fallback] to
// serve when the host fails. It stores a response once the caller has read all
// of it, serves it with an Age header, and obeys Cache-Control and Vary as a
// shared cache must. It is safe for concurrent use.
type LastGood struct{ store *stale.Store }

// LastGoodOptions configure a [LastGood]. It cannot see credentials that are
// added beneath it, so exactly one of Partition and Public is required.
type LastGoodOptions struct {
	MaxBytes int64         // for all responses, of which one may take a quarter; required
	MaxAge   time.Duration // the oldest response to serve; zero is no limit

	// Partition names whom a request is made for, such as a user or a tenant. A
	// response is served only within its partition. With "" it is not kept at all.
	Partition func(*http.Request) string
	// Public states that every caller may see every response.
	Public bool
}

// NewLastGood returns an empty store. The error names every invalid option.
func NewLastGood(o LastGoodOptions) (*LastGood, error) {
	var v validator
	v.require(o.MaxBytes > 0, "LastGood.MaxBytes", "must be positive")
	v.duration("LastGood.MaxAge", o.MaxAge)
	v.require(o.Public != (o.Partition != nil), "LastGood.Partition", "or LastGood.Public must be set, and not both, so that no caller gets another's data")
	if err := errors.Join(v.problems...); err != nil {
		return nil, err
	}
	return &LastGood{stale.NewStore(o.MaxBytes, o.MaxAge, o.Partition)}, nil
}
