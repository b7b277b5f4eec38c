package admin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

const maxFormBytes = 64 << 10

type listing struct {
	Clients []clientView `json:"clients"`
}

func list(f filter) listing {
	l := listing{Clients: make([]clientView, len(f.clients))}
	for i, c := range f.clients {
		view, breakers := c.view(f)
		view.Hosts = worstFirst(breakers, 0, len(breakers))
		l.Clients[i] = view
	}
	return l
}

func (h *handler) serveList(w http.ResponseWriter, r *http.Request) {
	if !allow(w, r, http.MethodGet, http.MethodHead) {
		return
	}
	f, err := parseFilter(h.source, r.URL.Query())
	if err != nil {
		fail(w, http.StatusNotFound, err.Error())
		return
	}
	writeJSON(w, http.StatusOK, list(f))
}

// A change can be made to one breaker, or to all of a client's.
type change struct {
	one func(*steady.Breakers, string) error
	all func(*steady.Breakers)
}

var (
	isolate = change{(*steady.Breakers).Isolate, (*steady.Breakers).IsolateAll}
	reset   = change{(*steady.Breakers).Reset, (*steady.Breakers).ResetAll}
)

func (h *handler) serveChange(w http.ResponseWriter, r *http.Request, change change) {
	if !allow(w, r, http.MethodPost) {
		return
	}
	if h.authorize == nil {
		fail(w, http.StatusForbidden, "read-only: admin.Options.Authorize is not set")
		return
	}
	if err := h.crossOrigin.Check(r); err != nil {
		fail(w, http.StatusForbidden, err.Error())
		return
	}
	r = r.WithContext(r.Context()) // a copy, whose Body and Form may be set
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		fail(w, http.StatusBadRequest, "bad parameters: "+err.Error())
		return
	}
	if err := checkTarget(r.Form); err != nil {
		fail(w, http.StatusBadRequest, err.Error())
		return
	}

	// Authorize always sees the client's name, also where the request left it out.
	clients := rosterOf(h.source)
	if len(clients) == 1 && !r.Form.Has("client") {
		r.Form.Set("client", clients[0].name)
	}
	name, key := r.Form.Get("client"), r.Form.Get("key")
	if !h.authorize(r) {
		fail(w, http.StatusForbidden, "not authorised")
		return
	}
	c, err := clients.find(name)
	if err != nil {
		fail(w, http.StatusNotFound, err.Error())
		return
	}
	switch {
	case key == "":
		change.all(c.Breakers())
	case !c.canHave(key):
		fail(w, http.StatusNotFound, fmt.Sprintf("unknown key %q; give a URL that starts with http:// or https://, or a key as it is listed", key))
		return
	default:
		if err := change.one(c.Breakers(), key); err != nil {
			fail(w, http.StatusConflict, err.Error())
			return
		}
	}
	writeJSON(w, http.StatusOK, list(filter{clients: roster{c}}))
}

// canHave reports whether calls may have the key. Isolating one that they cannot,
// such as a host without its scheme, would stop no call and yet fail the health check.
func (c client) canHave(key string) bool {
	if u, err := url.Parse(key); err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return true
	}
	return c.Options().Key != nil ||
		slices.ContainsFunc(c.Breakers().List(), func(b strategies.BreakerStatus) bool { return b.Key == key })
}

// checkTarget makes sure that a slip cannot widen a change to all hosts, and
// that Authorize cannot read one value where the change uses another.
func checkTarget(form url.Values) error {
	for _, name := range []string{"client", "key", "all"} {
		if len(form[name]) > 1 {
			return fmt.Errorf("the parameter %s is given twice", name)
		}
	}
	one, all := form.Get("key") != "" && !form.Has("all"), form.Get("all") == "true" && !form.Has("key")
	if !one && !all {
		return errors.New("give either key=KEY or all=true, in the query or as a form")
	}
	return nil
}
