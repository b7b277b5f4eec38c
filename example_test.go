package steady_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func Example() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503), httptestutil.Status(200))
	defer server.Close()

	transport, err := steady.NewStandardTransport(steady.WithName("inventory"), func(o *steady.Options) {
		o.Retry.Delay = 10 * time.Millisecond
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", len(server.Requests()), "attempts")
	// Output: 200 OK after 2 attempts
}

func ExampleNewStandardTransport_invalidOptions() {
	_, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.Retry.MaxRetries = -1
		o.Breaker.FailureRatio = 50
	})
	fmt.Println(err)
	// Output:
	// steady: Retry.MaxRetries must not be negative, got -1
	// steady: Breaker.FailureRatio must be between 0 and 1, got 50
}

func ExamplePerRequest() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.RetryAfter(503, 10*time.Millisecond))
	defer server.Close()
	transport, _ := steady.NewStandardTransport()
	defer transport.Close()
	client := &http.Client{Transport: transport}

	var report steady.Report
	ctx := steady.PerRequest(context.Background(), steady.RequestOptions{MaxRetries: new(1), Report: &report})
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if resp, err := client.Do(req); err == nil {
		resp.Body.Close()
	}
	fmt.Println(report.Outcome, "after", report.Attempts, "attempts:", report.Stopped)
	// Output: failed after 2 attempts: max_retries
}

func ExampleTransport_Breakers() {
	server := httptestutil.NewServer(httptestutil.Config{})
	defer server.Close()
	transport, _ := steady.NewStandardTransport(steady.WithBase(server.Transport()))
	client := &http.Client{Transport: transport}

	if err := transport.Breakers().Isolate("http://inventory.test"); err != nil {
		log.Print(err)
		return
	}
	_, err := client.Get("http://inventory.test/items")
	if refused, ok := errors.AsType[*steady.RefusedError](err); ok {
		fmt.Println(refused.Key, refused.Reason)
	}
	// Output: http://inventory.test:80 circuit_open
}

// A layer of your own beneath the standard ones sees every attempt.
func ExampleCompose() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.RetryAfter(503, 0), httptestutil.Status(200))
	defer server.Close()

	announce := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
		return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			fmt.Println("sending", req.Method, req.URL.Path)
			return next.RoundTrip(req)
		})
	})
	transport, _ := steady.Compose(func(o *steady.Options) []steady.Layer {
		return append(steady.StandardLayers(o), announce)
	})
	defer transport.Close()

	client := &http.Client{Transport: transport}
	if resp, err := client.Get(server.URL + "/items"); err == nil {
		resp.Body.Close()
	}
	// Output:
	// sending GET /items
	// sending GET /items
}
