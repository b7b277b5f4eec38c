package strategies_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func printAnswer(transport http.RoundTripper, url string) {
	resp, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	fmt.Println(resp.StatusCode, string(body))
}

func ExampleHedge() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Hang(), httptestutil.Respond(200, "the second copy"))
	defer server.Close()

	printAnswer(strategies.Hedge{MaxHedges: 1, Delay: 10 * time.Millisecond}.Wrap(server.Transport()), server.URL)
	// Output: 200 the second copy
}

func ExampleEndpoints() {
	first := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503))
	defer first.Close()
	second := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Respond(200, "the second endpoint"))
	defer second.Close()

	stack, err := strategies.NewStack(strategies.Config{Base: &http.Transport{}},
		strategies.Retry{MaxRetries: 1},
		strategies.Endpoints{{URL: first.URL}, {URL: second.URL}},
	)
	if err != nil {
		panic(err)
	}
	printAnswer(stack, first.URL)
	// Output: 200 the second endpoint
}

func ExampleRateLimit() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Respond(200, "one an hour"))
	defer server.Close()
	limited := strategies.RateLimit{PerSecond: 1.0 / 3600, MaxWait: time.Second}.Wrap(server.Transport())

	printAnswer(limited, server.URL)
	_, err := (&http.Client{Transport: limited}).Get(server.URL)
	if refused, ok := errors.AsType[*strategies.RefusedError](err); ok {
		fmt.Println("try again in", refused.RetryAfter.Round(time.Hour))
	}
	// Output:
	// 200 one an hour
	// try again in 1h0m0s
}

func ExampleNewLastGood() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Respond(200, "sunny"), httptestutil.Status(503))
	defer server.Close()
	lastGood, err := strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 1 << 20, MaxAge: time.Hour, Public: true})
	if err != nil {
		panic(err)
	}
	transport := strategies.Fallback{LastGood: lastGood}.Wrap(server.Transport())

	printAnswer(transport, server.URL)
	printAnswer(transport, server.URL) // the server now fails
	// Output:
	// 200 sunny
	// 200 sunny
}
