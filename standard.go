package steady

import "github.com/steady-http/steady/strategies"

// NewStandardTransport returns a transport made of the [StandardLayers], with
// the options applied over [DefaultOptions]. The error names every invalid field.
func NewStandardTransport(options ...Option) (*Transport, error) {
	return Compose(StandardLayers, options...)
}

// StandardLayers returns the standard order, outermost first. Each layer acts on
// all those beneath it. The ones in brackets do nothing until they are configured.
func StandardLayers(o *Options) []Layer {
	return []Layer{
		// Once for each call.
		o.Fallback,    // [answer in place of a failure or a refusal]
		o.Resume,      // [fetch the rest of a body that breaks]
		o.Concurrency, // bound the calls in flight; a wait here is outside the timeouts
		strategies.TotalTimeout{Duration: o.TotalTimeout, CoversBody: o.TotalTimeoutCoversBody},
		o.Retry, // repeat transient failures, if it is safe and there is time and budget
		o.Hedge, // [race a slow attempt against a second one]

		// Once for each attempt.
		o.Endpoints, // [choose among origins that serve the same API]
		o.RateLimit, // [wait for a turn]
		o.Breaker,   // refuse at once while the host keeps failing
		strategies.AttemptTimeout{Duration: o.AttemptTimeout},
		strategies.IdleTimeout{Body: o.BodyIdleTimeout, Stream: o.StreamIdleTimeout},
		o.Buffer,  // [read a small body as part of the attempt]
		o.Prepare, // [sign the attempt]
	}
}
