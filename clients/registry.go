package clients

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/steady-http/steady"
)

// A Registry holds named clients. It is safe for concurrent use. Create one
// with [Load], [Parse] or a [Setup].
type Registry struct {
	path    string // empty if it did not come from a file
	setup   Setup
	current atomic.Pointer[generation]

	mu     sync.Mutex // orders reloads and Close; calls never take it
	closed bool
}

// A generation is every client's settings between two reloads. It never changes.
type generation struct {
	names  []string          // of the configured clients, sorted
	routes map[string]*route // those, and removed ones that somebody may still hold
}

func (g *generation) lists(name string) bool {
	_, found := slices.BinarySearch(g.names, name)
	return found
}

// Client returns the client with the given name. The error for an unknown name
// lists the known ones.
//
// Each result is a new [http.Client], so its CheckRedirect is the caller's to
// set. All of one name share their state and connections, and follow reloads.
func (r *Registry) Client(name string) (*http.Client, error) {
	g := r.current.Load()
	if g.lists(name) && g.routes[name].handle.settle(handedOut) {
		return &http.Client{Transport: g.routes[name].handle}, nil
	}
	known := slices.DeleteFunc(slices.Clone(g.names), func(other string) bool { return other == name })
	return nil, fmt.Errorf("clients: unknown client %q; the known ones are %q", name, known)
}

// Transports returns the current transport of each client, sorted by name, which
// is in Options().Name. A reload replaces them, so ask again each time. They know
// nothing of base URLs, default headers or cookies.
func (r *Registry) Transports() []*steady.Transport {
	g := r.current.Load()
	transports := make([]*steady.Transport, len(g.names))
	for i, name := range g.names {
		transports[i] = g.routes[name].transport
	}
	return transports
}

// Reload reads the file and the environment again, and changes all clients at
// once, also those already handed out. If the file is bad, nothing changes.
//
// Calls in flight end on the old settings. Breakers, isolation, budgets, permits
// and connections are kept, as are a client's Base, Observers and Plugins.
//
// A client that has left the file is no longer listed or handed out. Whoever
// holds it can go on with its last settings, and gets the new ones if it returns.
// A file with no clients left is refused, since it is probably half written.
func (r *Registry) Reload() error {
	if r.path == "" {
		return errors.New("clients: there is no file to reload; use ReloadFrom")
	}
	return r.reload(func() (*file, error) { return readFile(r.path) })
}

// ReloadFrom is [Registry.Reload] with the given content in place of the file's.
func (r *Registry) ReloadFrom(data []byte) error {
	return r.reload(func() (*file, error) { return parseFile("", data) })
}

func (r *Registry) reload(read func() (*file, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errors.New("clients: the registry is closed")
	}
	f, err := read()
	if err != nil {
		return err
	}
	inCode := func(name string) bool { return r.setup.Clients[name].BaseURL != "" }
	if len(f.clients) == 0 && slices.ContainsFunc(r.current.Load().names, func(name string) bool { return !inCode(name) }) {
		return &problem{place{file: f.name}, errors.New("the file has no clients left; is it half written?")}
	}
	return r.install(f)
}

// install makes the file's clients the current ones, or changes nothing.
func (r *Registry) install(f *file) error {
	plans, err := r.setup.plan(f)
	if err != nil {
		return err
	}
	old := r.current.Load()
	next := &generation{routes: make(map[string]*route, len(plans))}
	var created []*steady.Transport
	fail := func(name string, err error) error {
		return errors.Join(&problem{place{owner: clientLabel(name)}, err}, closeAll(created))
	}

	// New clients come first: their plugins can fail, and Derive cannot be undone.
	for _, p := range plans {
		name := p.options.Name
		next.names = append(next.names, name)
		if old.routes[name] != nil {
			continue
		}
		transport, err := steady.NewStandardTransport(replaceWith(p.options))
		if err != nil {
			return fail(name, err)
		}
		created = append(created, transport)
		next.routes[name] = &route{p.target, transport, &handle{registry: r, name: name}}
	}
	for _, p := range plans {
		name := p.options.Name
		previous := old.routes[name]
		if previous == nil {
			continue
		}
		p.options.Base, p.options.Plugins = nil, nil // the first ones stay
		transport, err := previous.transport.Derive(replaceWith(p.options))
		if err != nil {
			return fail(name, err)
		}
		next.routes[name] = &route{p.target, transport, previous.handle}
	}

	var unused []*steady.Transport
	for name, previous := range old.routes {
		switch {
		case next.routes[name] != nil:
		case previous.handle.settle(discarded):
			unused = append(unused, previous.transport)
		default:
			next.routes[name] = previous
		}
	}
	r.current.Store(next)
	// An error from here would say that the reload had changed nothing.
	_ = closeAll(unused)
	return nil
}

// Close closes every client's transport, as [steady.Transport.Close] does, and
// ends reloading. Calls go on working.
func (r *Registry) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	var transports []*steady.Transport
	for _, route := range r.current.Load().routes {
		transports = append(transports, route.transport)
	}
	return closeAll(transports)
}

func closeAll(transports []*steady.Transport) error {
	var errs []error
	for _, transport := range transports {
		errs = append(errs, transport.Close())
	}
	return errors.Join(errs...)
}
