package clients

import (
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/go-viper/mapstructure/v2"
)

// A file is a configuration in which every value has been checked.
type file struct {
	name     string
	defaults *section
	clients  map[string]*section
}

// A section is the file's defaults or one client's entry. Nil is an absent one.
type section struct {
	base    *baseURL
	headers http.Header // one without values removes an inherited one
	options fieldValues
}

// fieldValues is a part of a struct, as mapstructure takes it: by Go name, the
// value of each field that is set.
type fieldValues = map[string]any

func (s *section) applyTo(p *plan) error {
	if s == nil {
		return nil
	}
	if s.base != nil {
		p.base = s.base
	}
	p.setHeaders(s.headers)
	if len(s.options) == 0 {
		return nil
	}
	// With ZeroFields a list replaces the inherited one. Structs still merge.
	merger, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: &p.options, ZeroFields: true,
		MatchName: func(key, field string) bool { return key == field },
	})
	if err != nil {
		return err
	}
	return merger.Decode(s.options)
}

func (s *section) setsHeaders() bool {
	if s != nil {
		for _, values := range s.headers {
			if len(values) > 0 {
				return true
			}
		}
	}
	return false
}

func readFile(path string) (*file, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("clients: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("clients: %w", err)
	}
	return parseFile(path, data)
}

func parseFile(name string, data []byte) (*file, error) {
	root, err := parseDocument(data)
	if err != nil {
		return nil, &problem{place{file: name}, err}
	}
	var d decoder
	f := d.file(root, place{file: name})
	return f, d.problems.err()
}
