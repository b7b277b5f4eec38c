package httptestutil_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/steady-http/steady/httptestutil"
)

func ExampleNewServer() {
	server := httptestutil.NewServer(httptestutil.Config{InMemory: true},
		httptestutil.Status(503),
		httptestutil.Truncate("hello", 2),
		httptestutil.Respond(200, "hello"),
	)
	defer server.Close()
	client := &http.Client{Transport: server.Transport()}

	for range 3 {
		resp, err := client.Get(server.URL)
		if err != nil {
			panic(err)
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		fmt.Printf("%d %q %v\n", resp.StatusCode, body, err)
	}
	// Output:
	// 503 "status 503" <nil>
	// 200 "he" unexpected EOF
	// 200 "hello" <nil>
}

func ExampleServer_Connect() {
	server := httptestutil.NewServer(httptestutil.Config{HTTP2: true, TLS: true, InMemory: true})
	defer server.Close()

	// The transport keeps its settings, and the code under test keeps its URLs.
	transport := &http.Transport{MaxConnsPerHost: 1}
	server.Connect(transport)
	client := &http.Client{Transport: transport}
	resp, err := client.Post("https://shop.test/orders?dry=1", "text/plain", strings.NewReader("2 apples"))
	if err != nil {
		panic(err)
	}
	resp.Body.Close()

	got := server.Requests()[0]
	fmt.Println(got.Proto, got.Method, got.Host, got.URI, string(got.Body))
	// Output: HTTP/2.0 POST shop.test /orders?dry=1 2 apples
}

func ExampleChaos() {
	healthy := httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		return &http.Response{Status: "200 OK", StatusCode: 200, Body: http.NoBody, Request: req}, nil
	})
	chaos, err := httptestutil.NewChaos(1, httptestutil.Faults{ErrorRate: 1})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: chaos.Wrap(healthy)}

	_, err = client.Get("http://shop.test")
	fmt.Println("injected:", errors.Is(err, httptestutil.ErrChaos))

	// The outage ends.
	if err := chaos.Set(httptestutil.Faults{}); err != nil {
		log.Fatal(err)
	}
	resp, err := client.Get("http://shop.test")
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println(resp.Status)
	// Output:
	// injected: true
	// 200 OK
}
