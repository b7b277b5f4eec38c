package strategies_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func ExampleRetry() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503), httptestutil.Status(200))
	defer server.Close()

	retry := strategies.Retry{MaxRetries: 2, Delay: 10 * time.Millisecond}
	client := &http.Client{Transport: retry.Wrap(server.Transport())}

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", len(server.Requests()), "attempts")
	// Output: 200 OK after 2 attempts
}

// Above Retry, a breaker counts calls and not attempts.
func ExampleNewStack() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503))
	defer server.Close()

	stack, err := strategies.NewStack(strategies.Config{Base: server.Transport()},
		strategies.Breaker{ConsecutiveFailures: 2, BreakDuration: time.Minute},
		strategies.Retry{MaxRetries: 2},
		strategies.AttemptTimeout{Duration: 10 * time.Second},
	)
	if err != nil {
		log.Print(err)
		return
	}
	client := &http.Client{Transport: stack}

	for range 3 {
		resp, err := client.Get(server.URL)
		if err == nil {
			resp.Body.Close()
		}
		fmt.Println("attempts:", len(server.Requests()), "refused:", errors.Is(err, strategies.ErrCircuitOpen))
	}
	// Output:
	// attempts: 3 refused: false
	// attempts: 6 refused: false
	// attempts: 6 refused: true
}

func ExamplePrepare() {
	server := httptestutil.NewServer(httptestutil.Config{})
	defer server.Close()

	sign := strategies.Prepare(func(attempt *http.Request) error {
		attempt.Header.Set("Authorization", "Bearer fresh")
		return nil
	})
	client := &http.Client{Transport: sign.Wrap(server.Transport())}

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(server.Requests()[0].Header.Get("Authorization"))
	// Output: Bearer fresh
}

func ExampleBreaker() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(500))
	defer server.Close()

	breaker := strategies.Breaker{ConsecutiveFailures: 2, BreakDuration: time.Minute}
	client := &http.Client{Transport: breaker.Wrap(server.Transport())}

	for range 3 {
		resp, err := client.Get(server.URL)
		if err != nil {
			fmt.Println("refused:", errors.Is(err, strategies.ErrCircuitOpen))
			continue
		}
		resp.Body.Close()
		fmt.Println(resp.StatusCode)
	}
	// Output:
	// 500
	// 500
	// refused: true
}

func ExampleAttemptTimeout() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Hang())
	defer server.Close()

	timeout := strategies.AttemptTimeout{Duration: 10 * time.Millisecond}
	_, err := (&http.Client{Transport: timeout.Wrap(server.Transport())}).Get(server.URL)
	fmt.Println(errors.Is(err, strategies.ErrAttemptTimeout))
	// Output: true
}
