// Shop is a small service set up for production: three named clients from a
// file, Prometheus metrics, a health check and the status page. Its dependencies
// are fakes that can be made to fail, and everything stays on loopback.
//
// Run it in this folder:
//
//	go run .              tell the story of two outages, and end
//	go run . -serve 10m   serve for that long, with shoppers, for you to explore
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	config := flag.String("config", "clients.yaml", "the clients' `file`")
	port := flag.Int("port", 0, "the loopback port; 0 picks a free one")
	serveFor := flag.Duration("serve", 0, "serve for this long in place of telling the story")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *config, *port, *serveFor)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, config string, port int, serveFor time.Duration) error {
	logger := slog.Default()
	if serveFor <= 0 {
		logger = slog.New(slog.DiscardHandler)
	}
	s, err := openShop(config, port, logger)
	if err != nil {
		return err
	}
	defer s.close()
	if serveFor <= 0 {
		return tellStory(ctx, out, s)
	}
	ctx, cancel := context.WithTimeout(ctx, serveFor)
	defer cancel()
	serve(ctx, out, s, logger)
	return nil
}

// serve keeps shoppers coming, and reloads the clients on SIGHUP, until ctx ends.
func serve(ctx context.Context, out io.Writer, s *shop, logger *slog.Logger) {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	defer sendShoppers(ctx, s.url)()

	fmt.Fprintf(out, `Serving at %[1]s
  status page  %[1]s/debug/steady/
  health       %[1]s/readyz
  metrics      %[1]s/metrics
Set inventory, payments or recommendations to ok, flaky, failing or hanging:
  curl -X POST %[1]s/fakes/inventory/failing
`, s.url)
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangup:
			if err := s.registry.Reload(); err != nil {
				logger.Error("the clients keep their settings", "error", err)
			} else {
				fmt.Fprintf(out, "Reloaded:\n%s", s.registry)
			}
		}
	}
}
