package admin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/steady-http/steady"
)

// A Source lists clients, each known by its [steady.Options.Name]. It is asked on
// every request, so the list may change. It must be safe for concurrent use.
type Source interface {
	Transports() []*steady.Transport
}

// Transports returns a [Source] that always lists the given transports.
func Transports(transports ...*steady.Transport) Source { return fixed(slices.Clone(transports)) }

type fixed []*steady.Transport

func (f fixed) Transports() []*steady.Transport { return f }

type client struct {
	name string
	*steady.Transport
}

// A roster is the clients of a source at one moment.
type roster []client

func rosterOf(source Source) roster {
	transports := source.Transports()
	clients := make(roster, len(transports))
	for i, transport := range transports {
		clients[i] = client{transport.Options().Name, transport}
	}
	return clients
}

func (r roster) names() []string {
	names := make([]string, len(r))
	for i, c := range r {
		names[i] = c.name
	}
	return names
}

func (r roster) byName() map[string]client {
	index := make(map[string]client, len(r))
	for _, c := range r {
		index[c.name] = c
	}
	return index
}

func (r roster) find(name string) (client, error) {
	if i := slices.IndexFunc(r, func(c client) bool { return c.name == name }); i >= 0 {
		return r[i], nil
	}
	return client{}, r.unknown(name)
}

func (r roster) unknown(name string) error {
	return fmt.Errorf("unknown client %q; the clients are %q", name, r.names())
}

func checkSource(source Source) error {
	if source == nil {
		return errors.New("admin: the source must not be nil")
	}
	if slices.Contains(source.Transports(), nil) {
		return errors.New("admin: the source lists a nil transport")
	}
	seen := map[string]bool{}
	for _, c := range rosterOf(source) {
		if seen[c.name] {
			return fmt.Errorf("admin: two transports are named %q; tell them apart with steady.WithName", c.name)
		}
		seen[c.name] = true
	}
	return nil
}
