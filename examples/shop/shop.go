package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/telemetry"
)

// A shop is the service, wired up and listening.
type shop struct {
	url      string
	fakes    fakes
	meters   *metric.MeterProvider
	registry *clients.Registry
	server   *http.Server
}

func openShop(config string, port int, logger *slog.Logger) (_ *shop, err error) {
	s := &shop{fakes: startFakes(), server: &http.Server{ReadHeaderTimeout: 5 * time.Second}}
	defer func() {
		if err != nil {
			s.close()
		}
	}()

	metrics := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(metrics), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	s.meters = metric.NewMeterProvider(metric.WithReader(reader))

	s.registry, err = clients.Setup{
		Options: []steady.Option{telemetry.Metrics(s.meters), telemetry.Log(logger)},
		Clients: map[string]clients.Client{
			"inventory":       {BaseURL: s.fakes["inventory"].URL},
			"payments":        {BaseURL: s.fakes["payments"].URL},
			"recommendations": {BaseURL: s.fakes["recommendations"].URL, Options: []steady.Option{fallBackToBestSellers}},
		},
	}.Load(config)
	if err != nil {
		return nil, err
	}

	front, frontErr := newStorefront(s.registry)
	// The shop can sell without recommendations, so they are not critical.
	health, healthErr := admin.NewHealth(s.registry, "inventory", "payments")
	status, statusErr := admin.NewHandler(s.registry, admin.Options{
		// This demo trusts whoever is on its machine. A real service checks a session or a token here.
		Authorize: func(r *http.Request) bool {
			logger.Info("manual change", "path", r.URL.Path, "parameters", r.Form.Encode())
			return true
		},
	})
	if err := errors.Join(frontErr, healthErr, statusErr); err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /product", front.product)
	mux.HandleFunc("POST /checkout", front.checkout)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("/readyz", health)
	mux.Handle("/debug/steady/", status)
	mux.Handle("POST /fakes/{name}/{mode}", s.fakes)
	s.server.Handler = mux

	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	s.url = "http://" + listener.Addr().String()
	go func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the server stopped", "error", err)
		}
	}()
	return s, nil
}

func fallBackToBestSellers(o *steady.Options) {
	o.Fallback.Func = func(*http.Request, *http.Response, error) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("our best sellers"))}, nil
	}
}

func (s *shop) close() {
	s.server.Close()
	if s.registry != nil {
		s.registry.Close()
	}
	if s.meters != nil {
		_ = s.meters.Shutdown(context.Background()) // an exporter that is scraped has nothing to flush
	}
	s.fakes.close()
}
