package stale

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/steady-http/steady/internal/origin"
)

// A digest stands for text that may be long or secret.
type digest [sha256.Size]byte

func digestOf(parts ...string) digest {
	buf := make([]byte, 0, 256)
	for _, part := range parts {
		buf = append(binary.AppendUvarint(buf, uint64(len(part))), part...)
	}
	return sha256.Sum256(buf)
}

// A key is one URL as one caller sees it.
type key struct{ resource, caller digest }

func resourceOf(req *http.Request) digest {
	host := req.Host
	if host == req.URL.Host {
		host = ""
	}
	return digestOf(origin.Of(req.URL), host, req.URL.RequestURI())
}

// callerOf tells callers apart by their partition and by the credentials in sight.
func callerOf(req *http.Request, partition string) digest {
	return digestOf(partition, req.URL.User.String(), joined(req.Header, "Authorization"), joined(req.Header, "Cookie"))
}

func variantOf(req *http.Request, vary []string) digest {
	parts := make([]string, 0, 2*len(vary))
	for _, name := range vary {
		parts = append(parts, name, joined(req.Header, name))
	}
	return digestOf(parts...)
}

func joined(header http.Header, name string) string {
	all := values(header, name)
	return strconv.Itoa(len(all)) + ":" + strings.Join(all, "\n") // so that absent differs from empty
}

// values finds a header under any spelling, since net/http sends a map's keys as they are.
func values(header http.Header, name string) []string {
	var spellings, all []string
	for spelling := range header {
		if len(spelling) == len(name) && strings.EqualFold(spelling, name) {
			spellings = append(spellings, spelling)
		}
	}
	slices.Sort(spellings)
	for _, spelling := range spellings {
		all = append(all, header[spelling]...)
	}
	return all
}
