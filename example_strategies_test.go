package steady_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func ExampleDo() {
	transport, err := steady.NewStandardTransport(func(o *steady.Options) { o.Retry.Delay = time.Millisecond })
	if err != nil {
		log.Fatal(err)
	}
	errDeadlock := errors.New("deadlock")
	transient := func(err error) bool { return errors.Is(err, errDeadlock) }

	tries := 0
	rows, err := steady.Do(context.Background(), transport, transient, "orders-db", func(context.Context) (int, error) {
		if tries++; tries < 3 {
			return 0, errDeadlock
		}
		return 42, nil
	})
	fmt.Println(rows, err, tries)
	// Output: 42 <nil> 3
}

func ExampleIsFallback() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503))
	defer server.Close()
	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.Retry.MaxRetries = 0
		o.Fallback.Func = func(*http.Request, *http.Response, error) (*http.Response, error) {
			return &http.Response{Body: io.NopCloser(strings.NewReader("[]"))}, nil
		}
	})
	if err != nil {
		panic(err)
	}

	resp, err := (&http.Client{Transport: transport}).Get(server.URL + "/recommendations")
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, steady.IsFallback(resp))
	// Output: 200 OK true
}
