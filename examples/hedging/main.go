// Hedging calls an API that runs in two regions. When the first hangs, a hedge
// gets the answer from the second; when it is taken out, calls go there directly.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	east := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Respond(200, "east"))
	defer east.Close()
	west := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Respond(200, "west"))
	defer west.Close()

	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.Endpoints = []steady.Endpoint{{URL: east.URL}, {URL: west.URL}}
		o.Hedge.MaxHedges = 1
		o.Hedge.Delay = time.Second // leave it out, and it is learned from the traffic
	})
	if err != nil {
		return err
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	call := func(story, method string) error {
		var report steady.Report
		ctx := steady.PerRequest(context.Background(), steady.RequestOptions{Report: &report})
		req, err := http.NewRequestWithContext(ctx, method, east.URL+"/stock", nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		region, err := io.ReadAll(resp.Body)
		fmt.Fprintf(out, "%s\n  %s answered by %s (attempts: %d)\n", story, method, region, report.Attempts)
		return err
	}

	if err := call("Both regions are well.", http.MethodGet); err != nil {
		return err
	}
	east.Script(httptestutil.Hang())
	if err := call("East hangs, so a hedge goes to west.", http.MethodGet); err != nil {
		return err
	}
	if err := transport.Breakers().Isolate(east.URL); err != nil {
		return err
	}
	return call("East is isolated, so even a write moves on.", http.MethodPost)
}
