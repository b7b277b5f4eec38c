// Batch uploads records to an API with a quota that it knows only from the
// response headers. It waits for each new window, and is never throttled.
package main

import (
	"errors"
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

const (
	records   = 60
	workers   = 4
	perSecond = 20 // known to the API alone
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	api := new(meteredAPI)
	server := httptestutil.NewServer(httptestutil.Config{}, api)
	defer server.Close()

	transport, err := steady.NewStandardTransport(func(o *steady.Options) {
		o.RateLimit.FollowHeaders = true
		// A batch job has time, so it waits however long a window is.
		o.RateLimit.MaxWait, o.TotalTimeout = 0, 0
	})
	if err != nil {
		return err
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	fmt.Fprintf(out, "%d workers upload %d records. The API allows %d a second.\n", workers, records, perSecond)
	start := time.Now()
	errs := make([]error, records)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			for record := worker; record < records; record += workers {
				errs[record] = upload(client, server.URL, record)
			}
		})
	}
	group.Wait()

	api.mu.Lock()
	defer api.mu.Unlock()
	fmt.Fprintf(out, "  stored: %d, throttled: %d, in %.0f s\n", api.stored, api.throttled, time.Since(start).Seconds())
	return errors.Join(errs...)
}

func upload(client *http.Client, url string, record int) error {
	resp, err := client.Post(url, "text/plain", strings.NewReader(fmt.Sprint("record ", record)))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("record %d: %s", record, resp.Status)
	}
	return nil
}

// A meteredAPI counts requests in windows of one second.
type meteredAPI struct {
	mu                      sync.Mutex
	windowEnd               time.Time
	used, stored, throttled int
}

func (a *meteredAPI) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if !now.Before(a.windowEnd) {
		a.windowEnd, a.used = now.Add(time.Second), 0
	}
	a.used++
	w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(max(0, perSecond-a.used)))
	w.Header().Set("X-RateLimit-Reset", a.windowEnd.Sub(now).String())
	if a.used > perSecond {
		a.throttled++
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	a.stored++
}
