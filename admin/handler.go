package admin

import (
	"fmt"
	"net/http"
	"strings"
)

// Options say who may change breakers. With the zero value nobody may.
type Options struct {
	// Authorize reports whether a request may isolate or reset. It is asked once for
	// each change, and for nothing else; the request's Form holds the parameters.
	// Nil makes the handler read-only.
	Authorize func(*http.Request) bool
	// TrustedOrigins, such as "https://ops.example.com", may send changes from a
	// browser besides the handler's own. See [http.CrossOriginProtection].
	TrustedOrigins []string
}

// NewHandler returns the status page and the JSON API. It goes by the end of the
// path, so it works under any prefix, with or without [http.StripPrefix]:
//
//	GET  PREFIX/                               the page
//	GET  PREFIX/api/breakers[?client=C&q=TEXT] clients and hosts, the worst first
//	POST PREFIX/api/isolate?client=C&key=K     or all=true in place of the key
//	POST PREFIX/api/reset?client=C&key=K       likewise
//
// A change may also carry its parameters as a form, and may leave out the client
// if there is only one. It answers with that client's list. Errors are
// {"error": "..."}. The handler is safe for concurrent use.
func NewHandler(source Source, options Options) (http.Handler, error) {
	if err := checkSource(source); err != nil {
		return nil, err
	}
	h := &handler{source: source, authorize: options.Authorize, crossOrigin: http.NewCrossOriginProtection()}
	for _, origin := range options.TrustedOrigins {
		if err := h.crossOrigin.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("admin: TrustedOrigins: %w", err)
		}
	}
	return h, nil
}

type handler struct {
	source      Source
	authorize   func(*http.Request) bool
	crossOrigin *http.CrossOriginProtection
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// StripPrefix may have taken the leading slash.
	switch path := "/" + r.URL.Path; {
	case strings.HasSuffix(path, "/"):
		h.servePage(w, r)
	case strings.HasSuffix(path, "/api/breakers"):
		h.serveList(w, r)
	case strings.HasSuffix(path, "/api/isolate"):
		h.serveChange(w, r, isolate)
	case strings.HasSuffix(path, "/api/reset"):
		h.serveChange(w, r, reset)
	default:
		fail(w, http.StatusNotFound, "the page's path ends in a slash; beneath it are api/breakers, api/isolate and api/reset")
	}
}
