package steady_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func ExampleKeyedWrite() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Reset(), httptestutil.Status(201))
	defer server.Close()
	transport, err := steady.NewStandardTransport(func(o *steady.Options) { o.Retry.Delay = time.Millisecond })
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport}

	req, _ := http.NewRequest(http.MethodPost, server.URL+"/charges", strings.NewReader("amount=25"))
	req = steady.KeyedWrite(req)
	resp, err := client.Do(req)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()

	fmt.Println(resp.Status)
	for _, attempt := range server.Requests() {
		fmt.Println("same key:", attempt.Header.Get("Idempotency-Key") == req.Header.Get("Idempotency-Key"))
	}
	// Output:
	// 201 Created
	// same key: true
	// same key: true
}

// A write that reached the server is not repeated at WritesUnsent. The report
// tells it from one that is known to have had no effect.
func ExampleRepeatWrite() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Reset())
	defer server.Close()
	transport, err := steady.NewStandardTransport(steady.WithBase(server.Transport()), func(o *steady.Options) {
		o.Retry.MaxRetries, o.Retry.Delay = 2, time.Millisecond
	})
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport}

	charge := func() {
		var report steady.Report
		ctx := steady.PerRequest(context.Background(), steady.RequestOptions{Report: &report})
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader("amount=25"))
		if _, err := client.Do(steady.RepeatWrite(req, steady.WritesUnsent)); err != nil {
			fmt.Printf("attempts: %d, may have arrived: %v\n", report.Attempts, report.MayHaveArrived)
		}
	}
	charge()
	server.Close() // from now on, dials are refused
	charge()
	// Output:
	// attempts: 1, may have arrived: true
	// attempts: 3, may have arrived: false
}

func ExampleSetFileBody() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503), httptestutil.Status(201))
	defer server.Close()
	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.Retry.Writes, o.Retry.Delay = steady.WritesIdempotent, time.Millisecond
	})
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport}

	file, err := os.Open("go.mod")
	if err != nil {
		log.Panic(err)
	}
	defer file.Close()
	req, _ := http.NewRequest(http.MethodPut, server.URL+"/go.mod", nil)
	if err := steady.SetFileBody(req, file); err != nil {
		log.Panic(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", len(server.Requests()), "attempts")
	// Output: 201 Created after 2 attempts
}

func Example_bufferSmallBodies() {
	const answer = `{"in_stock":true}`
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Truncate(answer, 6), httptestutil.Respond(200, answer))
	defer server.Close()
	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.Buffer.MaxBytes, o.Retry.Delay = 1<<20, time.Millisecond
	})
	if err != nil {
		log.Panic(err)
	}

	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	fmt.Println(string(body), err)
	// Output: {"in_stock":true} <nil>
}

func Example_resumeADownload() {
	server := httptestutil.NewServer(httptestutil.Config{},
		httptestutil.Respond(200, "hello, ", "Etag", `"v1"`, "Content-Length", "12"), // five bytes short
		httptestutil.Respond(206, "world", "Etag", `"v1"`, "Content-Range", "bytes 7-11/12"),
	)
	defer server.Close()
	transport, err := steady.NewStandardTransport(func(o *steady.Options) { o.Resume.MaxResumes = 5 })
	if err != nil {
		log.Panic(err)
	}

	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	fmt.Println(string(body), err)
	fmt.Println(server.Requests()[1].Header.Get("Range"))
	// Output:
	// hello, world <nil>
	// bytes=7-
}
