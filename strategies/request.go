package strategies

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// RequestOptions change single calls. A nil field leaves the transport's setting
// in place; new(time.Minute) makes one that is not nil. Zero means what it means
// for the transport.
type RequestOptions struct {
	TotalTimeout    *time.Duration
	AttemptTimeout  *time.Duration
	BodyIdleTimeout *time.Duration // for streams too
	MaxRetries      *int
	MaxBufferBytes  *int64 // in place of Buffer.MaxBytes
	MaxResumes      *int   // in place of Resume.MaxResumes

	// Operation names the call in events and telemetry. Draw it from a small set.
	Operation string
	// Report, if set, is filled in when the call returns.
	Report *Report
}

type requestOptions struct {
	RequestOptions
	report  *reportTarget
	invalid error
}

type optionsKey struct{}

var noOptions requestOptions

// PerRequest returns a context whose calls use the given options, on top of any
// that ctx already has. A negative value fails those calls with an error that names it.
func PerRequest(ctx context.Context, options RequestOptions) context.Context {
	outer := optionsFrom(ctx)
	merged := &requestOptions{report: outer.report, RequestOptions: RequestOptions{Operation: cmp.Or(options.Operation, outer.Operation)}}
	if options.Report != nil {
		merged.report = &reportTarget{report: options.Report}
	}
	var v validator
	merged.TotalTimeout = inherit(&v, "TotalTimeout", options.TotalTimeout, outer.TotalTimeout)
	merged.AttemptTimeout = inherit(&v, "AttemptTimeout", options.AttemptTimeout, outer.AttemptTimeout)
	merged.BodyIdleTimeout = inherit(&v, "BodyIdleTimeout", options.BodyIdleTimeout, outer.BodyIdleTimeout)
	merged.MaxRetries = inherit(&v, "MaxRetries", options.MaxRetries, outer.MaxRetries)
	merged.MaxBufferBytes = inherit(&v, "MaxBufferBytes", options.MaxBufferBytes, outer.MaxBufferBytes)
	merged.MaxResumes = inherit(&v, "MaxResumes", options.MaxResumes, outer.MaxResumes)
	merged.invalid = errors.Join(v.problems...)
	return context.WithValue(ctx, optionsKey{}, merged)
}

func inherit[N ~int | ~int64](v *validator, field string, own, outer *N) *N {
	value := cmp.Or(own, outer)
	if value == nil {
		return nil
	}
	if *value < 0 {
		notNegative(v, "RequestOptions."+field, *value)
	}
	return new(*value)
}

func optionsFrom(ctx context.Context) *requestOptions {
	if options, ok := ctx.Value(optionsKey{}).(*requestOptions); ok {
		return options
	}
	return &noOptions
}

// override returns the request's value if it has one, and else the layer's.
func override[T any](perRequest *T, configured T) T {
	if perRequest != nil {
		return *perRequest
	}
	return configured
}
