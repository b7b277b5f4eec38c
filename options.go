package steady

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/strategies"
)

// An Option changes the [Options], which start as [DefaultOptions].
type Option func(*Options)

// Options are all the settings of a [Transport].
//
// Zero never means "default". For a limit, cap, timeout or rule it means off,
// and for a count of extras it means none. Changing one field never makes
// another invalid. The nested settings are described in package strategies.
type Options struct {
	// Name tells this client from others in events and telemetry.
	Name string
	// Base sends the attempts. Nil means a new [DefaultBase].
	Base http.RoundTripper

	// TotalTimeout bounds a call until its response headers, across uploads,
	// attempts, waits and redirects. The default is 30 s.
	TotalTimeout time.Duration
	// TotalTimeoutCoversBody makes it bound the reading of the body too.
	TotalTimeoutCoversBody bool
	// AttemptTimeout bounds one attempt until its response headers. Progress of a
	// large or streamed upload restarts it. The default is 10 s.
	AttemptTimeout time.Duration
	// BodyIdleTimeout is the longest that one Read of a body may block. The default is 60 s.
	BodyIdleTimeout time.Duration
	// StreamIdleTimeout takes its place for event, gRPC and Connect streams. It is off by default.
	StreamIdleTimeout time.Duration

	// These are on by default.
	Concurrency strategies.Concurrency
	Retry       strategies.Retry
	Breaker     strategies.Breaker

	// These are off until configured.
	Fallback  strategies.Fallback
	Hedge     strategies.Hedge
	Endpoints strategies.Endpoints
	RateLimit strategies.RateLimit
	Buffer    strategies.Buffer
	Resume    strategies.Resume
	Prepare   strategies.Prepare

	// Classifier judges each attempt. Nil means [classify.Default].
	Classifier classify.Classifier

	// Key groups requests for the state that is kept per host: breaker, retry budget
	// and limits. Nil or "" means scheme, host and port. Keys appear in errors and
	// telemetry, so they must hold no secret.
	Key func(*http.Request) string
	// MaxKeys bounds that state. Idle, healthy keys are dropped first, failing ones
	// last, busy and isolated ones never. The default is 4096.
	MaxKeys int
	// Breakers, if set, are another transport's, which this one then shares.
	Breakers *Breakers

	// Observers are told what happens. The library itself logs nothing.
	Observers []Observer
	// Plugins are started with the new transport, and stopped by its Close.
	Plugins []Plugin
}

// A Plugin is something that lives as long as a transport, such as a gauge.
type Plugin func(*Transport) (stop func() error, err error)

// DefaultOptions returns the defaults. docs/defaults.md gives the reason for each.
func DefaultOptions() Options {
	return Options{
		TotalTimeout:    30 * time.Second,
		AttemptTimeout:  10 * time.Second,
		BodyIdleTimeout: 60 * time.Second,
		Concurrency: strategies.Concurrency{
			Limit:         4000,
			PerHost:       1000,
			QueueTimeout:  30 * time.Second,
			ShedBacklog:   true,
			AdaptiveFloor: 20,
		},
		Retry: strategies.Retry{
			MaxRetries:    3,
			Delay:         time.Second,
			MaxDelay:      10 * time.Second,
			Backoff:       strategies.BackoffExponential,
			Jitter:        0.5,
			MaxRetryAfter: 30 * time.Second,
			Budget:        strategies.Budget{Ratio: 1, Reserve: 2000},
		},
		Breaker: strategies.Breaker{
			FailureRatio:      0.7,
			MinimumThroughput: 20,
			SamplingDuration:  6 * time.Second,
			QuietFailures:     5,
			BreakDuration:     250 * time.Millisecond,
			MaxBreakDuration:  time.Second,
			ProbeLease:        1200 * time.Millisecond,
		},
		Hedge:     strategies.Hedge{Quantile: 0.95},
		RateLimit: strategies.RateLimit{MaxWait: 10 * time.Second},
		MaxKeys:   4096,
	}
}

// WithName sets [Options.Name].
func WithName(name string) Option { return func(o *Options) { o.Name = name } }

// WithBase sets [Options.Base].
func WithBase(base http.RoundTripper) Option { return func(o *Options) { o.Base = base } }

// WithObserver adds to [Options.Observers].
func WithObserver(observer Observer) Option {
	return func(o *Options) { o.Observers = append(o.Observers, observer) }
}

// apply runs the options, and names those that cannot be run.
func (o *Options) apply(options []Option) error {
	var problems []error
	mustNotBeNil := func(field string) {
		problems = append(problems, &OptionError{Field: field, Problem: "must not be nil"})
	}
	for i, option := range options {
		if option == nil {
			mustNotBeNil(fmt.Sprint("Option ", i+1))
		} else {
			option(o)
		}
	}
	for i, plugin := range o.Plugins {
		if plugin == nil {
			mustNotBeNil(fmt.Sprintf("Plugins[%d]", i))
		}
	}
	return errors.Join(problems...)
}

func (o *Options) config() strategies.Config {
	return strategies.Config{
		Name: o.Name, Base: o.Base, Classifier: o.Classifier,
		Key: o.Key, MaxKeys: o.MaxKeys, Breakers: o.Breakers, Observers: o.Observers,
	}
}
