package clients

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/steady-http/steady"
)

// Load returns the clients of a YAML or JSON file.
//
// The options apply to every client, after the file's settings. They run once
// for each client on each load and reload, and see its name in Options.Name.
func Load(path string, opts ...steady.Option) (*Registry, error) {
	return Setup{Options: opts}.Load(path)
}

// Parse is [Load] for a file's content.
func Parse(data []byte, opts ...steady.Option) (*Registry, error) {
	return Setup{Options: opts}.Parse(data)
}

// A Setup is what code says about the clients. It wins over a file.
type Setup struct {
	// Options apply to every client, as in [Load].
	Options []steady.Option
	// Clients adds to single clients, by name. Beside a file, each must be in the
	// file or have a BaseURL, so that a misspelt name is an error.
	Clients map[string]Client
}

// A Client is what code says about one client. Every field is optional.
type Client struct {
	// BaseURL is what relative URLs are resolved against.
	BaseURL string
	// Headers are added to requests for the origin of the base URL that lack them.
	Headers http.Header
	// Jar keeps the client's cookies. Use it in place of [http.Client.Jar], which
	// cannot tell what host a relative URL is for.
	Jar http.CookieJar
	// Options apply after those of the [Setup].
	Options []steady.Option
}

// New returns the clients of the setup alone, with no file.
func (s Setup) New() (*Registry, error) {
	only := &file{clients: map[string]*section{}}
	for name := range s.Clients {
		only.clients[name] = &section{}
	}
	return s.open("", only)
}

// Load is like the function [Load], with all of the setup.
func (s Setup) Load(path string) (*Registry, error) {
	path, err := filepath.Abs(path) // a reload must not depend on the working directory
	if err != nil {
		return nil, fmt.Errorf("clients: %w", err)
	}
	f, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return s.open(path, f)
}

// Parse is like the function [Parse], with all of the setup.
func (s Setup) Parse(data []byte) (*Registry, error) {
	f, err := parseFile("", data)
	if err != nil {
		return nil, err
	}
	return s.open("", f)
}

func (s Setup) open(path string, f *file) (*Registry, error) {
	r := &Registry{path: path, setup: s.clone()}
	r.current.Store(new(generation))
	if err := r.install(f); err != nil {
		return nil, err
	}
	return r, nil
}

// clone keeps the caller's later changes out of a reload.
func (s Setup) clone() Setup {
	s.Options, s.Clients = slices.Clone(s.Options), maps.Clone(s.Clients)
	for name, c := range s.Clients {
		c.Headers, c.Options = c.Headers.Clone(), slices.Clone(c.Options)
		s.Clients[name] = c
	}
	return s
}

// A plan is the checked settings of one client, before it has a transport.
type plan struct {
	target
	options steady.Options
}

// plan merges the file and the code for each client, sorted by name.
func (s Setup) plan(f *file) ([]plan, error) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.clients)), maps.Keys(s.Clients))
	slices.Sort(names)
	names = slices.Compact(names)

	var found problems
	plans := make([]plan, 0, len(names))
	for _, name := range names {
		p, err := s.planClient(f, name)
		for _, err := range flatten(err) {
			found.add(place{file: f.name, owner: clientLabel(name)}, err)
		}
		if found.full() {
			break
		}
		plans = append(plans, p)
	}
	return plans, found.err()
}

func (s Setup) planClient(f *file, name string) (plan, error) {
	p := plan{options: steady.DefaultOptions(), target: target{headers: http.Header{}}}
	entry, code := f.clients[name], s.Clients[name]
	switch {
	case name == "":
		return p, errors.New("a client needs a name")
	case entry == nil && code.BaseURL == "":
		return p, errors.New("is set up in code, but is not in the file and has no BaseURL")
	}

	errs := []error{f.defaults.applyTo(&p), entry.applyTo(&p), code.applyTo(&p.target)}
	if p.base == nil && code.BaseURL == "" {
		if entry.setsHeaders() || len(code.Headers) > 0 {
			errs = append(errs, errors.New("headers need a base_url, the one origin that they are sent to"))
		}
		p.headers = nil
	}
	for _, option := range slices.Concat(s.Options, code.Options) {
		if option == nil {
			return p, errors.New("an Option must not be nil")
		}
		p.options.Name = name
		option(&p.options)
	}
	p.options.Name = name
	return p, errors.Join(append(errs, validate(p.options))...)
}

func (c Client) applyTo(t *target) error {
	var errs []error
	if t.jar = c.Jar; c.BaseURL != "" {
		base, err := parseBaseURL(c.BaseURL)
		if t.base = base; err != nil {
			errs = append(errs, fmt.Errorf("field BaseURL %w", err))
		}
	}
	own := http.Header{}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		if err := checkHeaderName(name); err != nil {
			errs = append(errs, fmt.Errorf("field Headers %w", err))
			continue
		}
		for _, value := range c.Headers[name] {
			value, err := cleanHeaderValue(value)
			if own.Add(name, value); err != nil {
				errs = append(errs, fmt.Errorf("field Headers[%q] %w", name, err))
			}
		}
	}
	t.setHeaders(own)
	return errors.Join(errs...)
}

// validate has the library judge the options, with no effect on anything live.
func validate(o steady.Options) error {
	o.Plugins = nil
	_, err := steady.NewStandardTransport(replaceWith(o))
	return err
}

func replaceWith(options steady.Options) steady.Option {
	return func(o *steady.Options) { *o = options }
}
