// Payments sends charges to a bank whose answers get lost, and shows which of
// them may be sent again. No customer is charged twice.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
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
	bank := &bank{keys: map[string]bool{}, charges: map[string]int{}}
	server := httptestutil.NewServer(httptestutil.Config{})
	defer server.Close()

	transport, err := steady.NewStandardTransport(steady.WithBase(server.Transport()), func(o *steady.Options) {
		o.Retry.Writes = steady.WritesUnsent
		o.Retry.MaxRetries, o.Retry.Delay = 3, 20*time.Millisecond
	})
	if err != nil {
		return err
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	charge := func(customer string, keyed bool) error {
		var report steady.Report
		ctx := steady.PerRequest(context.Background(), steady.RequestOptions{Report: &report})
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/charges", strings.NewReader(customer))
		if err != nil {
			return err
		}
		if keyed {
			req = steady.KeyedWrite(req)
		}

		var verdict string
		switch resp, err := client.Do(req); {
		case err == nil:
			resp.Body.Close()
			verdict = resp.Status
		case report.MayHaveArrived:
			verdict = "fate unknown, so ask the bank before charging again"
		default:
			verdict = "never sent, so it is safe to charge later"
		}
		fmt.Fprintf(out, "  %s (attempts: %d, charges booked: %d)\n", verdict, report.Attempts, bank.booked(customer))
		return nil
	}

	fmt.Fprintln(out, "The bank books a charge, and its answer is lost.")
	server.Script(losingTheAnswer(bank))
	if err := charge("customer 1", false); err != nil {
		return err
	}

	fmt.Fprintln(out, "The same with an Idempotency-Key. The first retry is told 409, still running.")
	server.Script(losingTheAnswer(bank), httptestutil.Status(http.StatusConflict), bank)
	if err := charge("customer 2", true); err != nil {
		return err
	}

	fmt.Fprintln(out, "The bank is down.")
	server.Close()
	return charge("customer 3", false)
}

// A bank books each charge, unless it has seen its Idempotency-Key.
type bank struct {
	mu      sync.Mutex
	keys    map[string]bool
	charges map[string]int
}

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	customer, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if key := r.Header.Get("Idempotency-Key"); key == "" || !b.keys[key] {
		b.keys[key] = true
		b.charges[string(customer)]++
	}
	w.Header().Set("Connection", "close") // so that each charge dials, and the story is the same every time
	w.WriteHeader(http.StatusCreated)
}

func (b *bank) booked(customer string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.charges[customer]
}

func losingTheAnswer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r)
		panic(http.ErrAbortHandler)
	})
}
