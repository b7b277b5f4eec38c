// Package steady is the standard resilience handler for net/http: one
// RoundTripper that stacks a concurrency limiter, a total timeout, retry, a
// per-host circuit breaker and an attempt timeout.
//
//	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
//		o.TotalTimeout = 3 * time.Second
//		o.AttemptTimeout = time.Second
//	})
//	if err != nil {
//		return err
//	}
//	client := &http.Client{Transport: transport}
//
// Leave http.Client.Timeout at zero: the transport's timeouts end at the
// response headers, so downloads and streams live on, and its errors stay typed.
//
// [StandardLayers] shows the whole product on one screen, and [Options] holds
// every setting. By default only safe methods are retried, Retry-After is
// honoured within the call's time, and when retrying stops the caller gets the
// last response, not an error. Our own errors are a [*RefusedError] or a
// [*TimeoutError]; the base's come back as they are.
//
// [PerRequest] changes one call or reports on it, and [Do] guards a function
// that is not an HTTP call. Package clients reads named clients from a file,
// telemetry exports to OpenTelemetry and slog, admin serves health checks and a
// status page, and httptestutil scripts servers for tests.
package steady
