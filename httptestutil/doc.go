// Package httptestutil helps to test HTTP clients against servers that fail.
// It imports only the standard library.
//
// # A scripted server
//
// A [Server] gives its n-th request to the n-th step of a script, and records
// what it received:
//
//	server := httptestutil.NewServer(httptestutil.Config{InMemory: true},
//		httptestutil.Reset(),
//		httptestutil.RetryAfter(503, 20*time.Second),
//		httptestutil.Respond(200, "hello"),
//	)
//	defer server.Close()
//	client := &http.Client{Transport: server.Transport()}
//
// A step is any [net/http.Handler]. The ready-made ones are [Status],
// [Respond], [RetryAfter], [Delay], [Hang], [Reset], [Truncate] and [Stall];
// [Server.BlackHole] silences whole connections.
//
// With [Config.InMemory], the real net/http client and server talk without
// sockets, so inside a [testing/synctest] bubble that wait of 20 seconds takes
// no time and can be measured exactly. Each connection buffers 256 KiB each
// way, and then blocks the writer as a socket would.
//
// # Checking a transport
//
// [CheckBodies] fails a test that leaves a response body open. [TestLayer]
// checks a RoundTripper of your own against what net/http and its callers
// expect of one:
//
//	func TestSigner(t *testing.T) {
//		httptestutil.TestLayer(t, func(next http.RoundTripper) http.RoundTripper {
//			return newSigner(next)
//		})
//	}
//
// # Faults without a server
//
// [RoundTripFunc] makes a transport of a function. [Chaos] goes in front of any
// transport and injects errors, statuses, latency and cut bodies at rates that
// can be changed while it runs.
package httptestutil
