package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// tellStory breaks and mends dependencies, and shows what a shopper, a load
// balancer and Prometheus each see.
func tellStory(ctx context.Context, out io.Writer, s *shop) error {
	ctx, cancel := context.WithTimeout(ctx, 9*time.Second)
	defer cancel()
	for _, scene := range []struct {
		title, client string
		mode          mode
		breaker       string
	}{
		{"All is well.", "inventory", ok, "closed"},
		{"Recommendations fail. A fallback answers, and the shop stays in rotation.", "recommendations", failing, "open"},
		{"Inventory fails. It is critical, so the shop leaves rotation.", "inventory", failing, "open"},
		{"Inventory is back. One probe closes its breaker.", "inventory", ok, "closed"},
	} {
		s.fakes[scene.client].set(scene.mode)
		seen, err := shopUntil(ctx, s.url, fmt.Sprintf(`steady_breakers{client=%q,state=%q} 1`, scene.client, scene.breaker))
		if err != nil {
			return fmt.Errorf("waiting for %s to be %s: %w", scene.client, scene.breaker, err)
		}
		fmt.Fprintf(out, "%s\n%s", scene.title, seen)
	}
	return nil
}

// shopUntil views the product until the metrics hold the given line before and
// after a view, and describes that view.
func shopUntil(ctx context.Context, shopURL, metric string) (string, error) {
	for reached := false; ; time.Sleep(10 * time.Millisecond) {
		status, page, err := fetch(ctx, http.DefaultClient, http.MethodGet, shopURL+"/product")
		if err != nil {
			return "", err
		}
		ready, report, err := fetch(ctx, http.DefaultClient, http.MethodGet, shopURL+"/readyz")
		if err != nil {
			return "", err
		}
		metrics, err := call(ctx, http.DefaultClient, http.MethodGet, shopURL+"/metrics")
		if err != nil {
			return "", err
		}
		before := reached
		// A 502 is a failed probe. Wait for a view that is typical of the outage.
		if reached = strings.Contains(metrics, metric+"\n"); !before || !reached || status == http.StatusBadGateway {
			continue
		}
		var health struct{ Status string }
		err = json.Unmarshal([]byte(report), &health)
		return fmt.Sprintf("  /product  %d %s  /readyz   %d %s\n  /metrics  %s\n", status, page, ready, health.Status, metric), err
	}
}
