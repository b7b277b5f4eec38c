package admin

import (
	"net/url"
	"strings"

	"github.com/steady-http/steady/strategies"
)

// A filter is the part of the clients and hosts that a request asks for.
type filter struct {
	clients roster
	search  string // in lower case
}

func parseFilter(source Source, query url.Values) (filter, error) {
	f := filter{clients: rosterOf(source), search: strings.ToLower(strings.TrimSpace(query.Get("q")))}
	if query.Has("client") {
		c, err := f.clients.find(query.Get("client"))
		if err != nil {
			return filter{}, err
		}
		f.clients = roster{c}
	}
	return f, nil
}

// excludes keeps the keys that contain the search, and the state that it names,
// as the API or the page spells it.
func (f filter) excludes(b strategies.BreakerStatus) bool {
	return f.search != "" && strings.ReplaceAll(f.search, "-", "_") != string(b.State) && !strings.Contains(strings.ToLower(b.Key), f.search)
}
