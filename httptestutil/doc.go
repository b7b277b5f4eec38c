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
package httptestutil
