package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
)

// A mode is how a fake behaves.
type mode string

const (
	ok      mode = "ok"
	flaky   mode = "flaky" // one request in four fails
	failing mode = "failing"
	hanging mode = "hanging"
)

// A fake is a dependency that can be made to fail.
type fake struct {
	*httptest.Server
	answer   string
	mode     atomic.Pointer[mode]
	requests atomic.Int64
}

func startFake(answer string) *fake {
	f := &fake{answer: answer}
	f.set(ok)
	f.Server = httptest.NewServer(f)
	return f
}

func (f *fake) set(m mode) { f.mode.Store(&m) }

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch m, n := *f.mode.Load(), f.requests.Add(1); {
	case m == hanging:
		<-r.Context().Done()
	case m == failing, m == flaky && n%4 == 0:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, f.answer) // it fails only if the caller has gone
	}
}

type fakes map[string]*fake

func startFakes() fakes {
	return fakes{"inventory": startFake("3 in stock"), "payments": startFake("paid"), "recommendations": startFake("matching cups")}
}

// ServeHTTP sets the mode of one fake.
func (all fakes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, m := r.PathValue("name"), mode(r.PathValue("mode"))
	if all[name] == nil || !slices.Contains([]mode{ok, flaky, failing, hanging}, m) {
		http.Error(w, "use /fakes/{inventory,payments,recommendations}/{ok,flaky,failing,hanging}", http.StatusNotFound)
		return
	}
	all[name].set(m)
	fmt.Fprintln(w, name, "is now", m)
}

func (all fakes) close() {
	for _, f := range all {
		f.CloseClientConnections()
		f.Close()
	}
}
