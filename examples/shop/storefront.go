package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
)

// A storefront is the shop's own work. It uses plain http.Clients.
type storefront struct {
	inventory, payments, recommendations *http.Client
}

func newStorefront(registry *clients.Registry) (storefront, error) {
	inventory, err1 := registry.Client("inventory")
	payments, err2 := registry.Client("payments")
	recommendations, err3 := registry.Client("recommendations")
	return storefront{inventory, payments, recommendations}, errors.Join(err1, err2, err3)
}

func (s storefront) product(w http.ResponseWriter, r *http.Request) {
	stock, err := call(r.Context(), s.inventory, http.MethodGet, "stock/teapot")
	if err != nil {
		apologise(w, err)
		return
	}
	others, err := call(r.Context(), s.recommendations, http.MethodGet, "similar/teapot")
	if err != nil {
		apologise(w, err)
		return
	}
	fmt.Fprintf(w, "teapot, %s; see also %s\n", stock, others)
}

func (s storefront) checkout(w http.ResponseWriter, r *http.Request) {
	receipt, err := call(r.Context(), s.payments, http.MethodPost, "charges")
	if err != nil {
		apologise(w, err)
		return
	}
	fmt.Fprintln(w, receipt)
}

func apologise(w http.ResponseWriter, err error) {
	if _, refused := errors.AsType[*steady.RefusedError](err); refused {
		http.Error(w, "please try again shortly", http.StatusServiceUnavailable)
		return
	}
	http.Error(w, "something went wrong", http.StatusBadGateway)
}

// call returns the body of a 200.
func call(ctx context.Context, client *http.Client, method, url string) (string, error) {
	status, body, err := fetch(ctx, client, method, url)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("status %d", status)
	}
	return body, err
}

func fetch(ctx context.Context, client *http.Client, method, url string) (status int, body string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(content), err
}
