package admin

import (
	"net/url"
	"slices"
	"strings"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/internal/origin"
	"github.com/steady-http/steady/strategies"
)

// endpoints recognises the keys of a client's endpoints. Such a key is the origin,
// or with a key function "KEY at ORIGIN".
type endpoints struct {
	origins []string
	keyed   bool
}

func endpointsOf(options steady.Options) endpoints {
	e := endpoints{keyed: options.Key != nil}
	for _, endpoint := range options.Endpoints {
		if u, err := url.Parse(endpoint.URL); err == nil {
			e.origins = append(e.origins, origin.Of(u))
		}
	}
	return e
}

func (e endpoints) split(key string) (prefix string, index int, ok bool) {
	const separator = " at "
	if i := strings.LastIndex(key, separator); e.keyed && i >= 0 {
		prefix, key = key[:i], key[i+len(separator):]
	}
	index = slices.Index(e.origins, key)
	return prefix, index, index >= 0 && e.keyed == (prefix != "")
}

// group returns the endpoints' breakers, by the prefix of their keys.
func (e endpoints) group(breakers []strategies.BreakerStatus) map[string][]*strategies.BreakerStatus {
	if len(e.origins) == 0 {
		return nil
	}
	groups := map[string][]*strategies.BreakerStatus{}
	for i := range breakers {
		if prefix, index, ok := e.split(breakers[i].Key); ok {
			if groups[prefix] == nil {
				groups[prefix] = make([]*strategies.BreakerStatus, len(e.origins))
			}
			groups[prefix][index] = &breakers[i]
		}
	}
	return groups
}
