package main

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/steady-http/steady"
)

// sendShoppers has 25 shoppers a second look at the product and pay, until ctx
// ends or stop is called.
func sendShoppers(ctx context.Context, shopURL string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	browser := &http.Client{Transport: steady.DefaultBase()}
	var shoppers sync.WaitGroup
	shoppers.Go(func() {
		for tick := time.Tick(40 * time.Millisecond); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				// What becomes of them shows in the metrics.
				shoppers.Go(func() { _, _ = call(ctx, browser, http.MethodGet, shopURL+"/product") })
				shoppers.Go(func() { _, _ = call(ctx, browser, http.MethodPost, shopURL+"/checkout") })
			}
		}
	})
	return func() {
		cancel()
		shoppers.Wait()
		browser.CloseIdleConnections()
	}
}
