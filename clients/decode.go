package clients

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/steady-http/steady"
)

// The defaults are copied to each client, so these bound the product.
const (
	maxClients = 10_000
	maxHeaders = 100
)

// A decoder turns a YAML tree into a file. It works on nodes, which know their
// line and their spelling, and goes on after a problem to find the others.
type decoder struct {
	problems problems
	expanded int              // bytes taken from the environment
	places   map[string]place // of the current section's fields, by OptionError.Field
}

func (d *decoder) fail(at place, format string, args ...any) {
	d.problems.add(at, fmt.Errorf(format, args...))
}

// keys lists a mapping of settings.
func (d *decoder) keys(node *yaml.Node, at place) []entry {
	return d.entries(node, at, keyID, func(e entry, firstLine int) {
		d.fail(at.child(showKey(e.key), e.line), "is set twice, first on line %d", firstLine)
	})
}

// showKey hides what cannot be a key. A missing space or quote makes one of a secret.
func showKey(key string) string {
	if key == "" || len(key) > 40 || strings.ContainsFunc(key, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("_-.", r) }) {
		return "(not shown)"
	}
	return key
}

func (d *decoder) unknown(e entry, at place, known []string) {
	d.fail(at.child(showKey(e.key), e.line), "is an unknown key; the keys here are %s", strings.Join(known, ", "))
}

func (d *decoder) file(root *yaml.Node, at place) *file {
	f := &file{name: at.file, clients: map[string]*section{}}
	for _, e := range d.keys(root, at) {
		switch keyID(e.key) {
		case "defaults":
			f.defaults = d.section(e.value, place{file: at.file, owner: "defaults"})
		case "clients":
			d.clients(f, e.value, at.child(e.key, e.line))
		default:
			d.unknown(e, at, []string{"defaults", "clients"})
		}
	}
	return f
}

func (d *decoder) clients(f *file, node *yaml.Node, at place) {
	placeOf := func(e entry) place { return place{file: at.file, line: e.line, owner: clientLabel(e.key)} }
	entries := d.entries(node, at, func(name string) string { return name }, func(e entry, firstLine int) {
		d.fail(placeOf(e), "is listed twice, first on line %d", firstLine)
	})
	if len(entries) > maxClients {
		d.fail(at, "must hold at most %d, got %d", maxClients, len(entries))
		return
	}
	for _, e := range entries {
		if d.problems.full() {
			return
		}
		f.clients[e.key] = d.section(e.value, placeOf(e))
	}
}

func (d *decoder) section(node *yaml.Node, at place) *section {
	s := new(section)
	var options []entry
	for _, e := range d.keys(node, at) {
		switch keyID(e.key) {
		case "baseurl":
			s.base = d.baseURL(e.value, at.child(e.key, e.line))
		case "headers":
			s.headers = d.headers(e.value, at.child(e.key, e.line))
		default:
			options = append(options, e)
		}
	}
	if len(options) > 0 {
		d.places = map[string]place{}
		s.options = d.fields(options, optionSettings, at, "")
		d.checkRanges(s, at)
	}
	return s
}

// checkRanges validates a section alone, which is enough as no field makes
// another invalid, and finds a bad value even if something overrides it.
func (d *decoder) checkRanges(s *section, at place) {
	p := plan{options: steady.DefaultOptions(), target: target{headers: http.Header{}}}
	for _, err := range flatten(errors.Join(s.applyTo(&p), validate(p.options))) {
		where := at
		if invalid, ok := errors.AsType[*steady.OptionError](err); ok {
			if written, ok := d.places[invalid.Field]; ok {
				where, err = written, rangeError{invalid}
			}
		}
		d.problems.add(where, err)
	}
}

// A rangeError leaves out the field's Go name, for the file's own to stand there.
type rangeError struct{ cause *steady.OptionError }

func (e rangeError) Error() string { return e.cause.Problem }
func (e rangeError) Unwrap() error { return e.cause }

// fields decodes the entries of the struct at the given path in steady.Options.
func (d *decoder) fields(entries []entry, settings []setting, at place, path string) fieldValues {
	values := fieldValues{}
	for _, e := range entries {
		id := keyID(e.key)
		i := slices.IndexFunc(settings, func(s setting) bool { return s.id == id })
		if i < 0 {
			d.unknown(e, at, knownKeys(settings, path))
			continue
		}
		s := &settings[i]
		if value := d.value(e.value, s, at.child(e.key, e.line), joinPath(path, s.field)); value != nil {
			values[s.field] = value
		}
	}
	return values
}

func knownKeys(settings []setting, path string) []string {
	var keys []string
	if path == "" {
		keys = []string{"base_url", "headers"}
	}
	for _, s := range settings {
		keys = append(keys, s.key)
	}
	return keys
}

// value returns nil for a value that is empty, and so inherited, or bad.
func (d *decoder) value(node *yaml.Node, s *setting, at place, path string) any {
	if isNull(node) || d.problems.full() {
		return nil
	}
	d.places[path] = at
	switch {
	case s.fields != nil && node.Kind != yaml.MappingNode:
		d.fail(at, "must be a section of keys and values; the keys here are %s", strings.Join(knownKeys(s.fields, path), ", "))
		return nil
	case s.fields != nil:
		return d.fields(d.keys(node, at), s.fields, at, path)
	case s.item != nil:
		return d.list(node, s.item, at, path)
	}
	text, ok := d.text(node, at)
	if !ok {
		return nil
	}
	value := reflect.New(s.typ).Elem()
	if err := s.parse(strings.TrimSpace(text), value); err != nil {
		d.problems.add(at, err)
		return nil
	}
	return value.Interface()
}

func (d *decoder) list(node *yaml.Node, item *setting, at place, path string) any {
	if node.Kind != yaml.SequenceNode {
		d.fail(at, "must be a list")
		return nil
	}
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		if d.problems.full() {
			return nil
		}
		itemAt, itemPath := at.item(i, child.Line), indexPath(path, i)
		for _, s := range item.fields { // an item inherits nothing, so a missing key can be invalid too
			d.places[joinPath(itemPath, s.field)] = itemAt.child(s.key, child.Line)
		}
		items[i] = d.value(unalias(child), item, itemAt, itemPath)
	}
	return items
}

// text returns a scalar as written, whatever type YAML sees in it, with its variables expanded.
func (d *decoder) text(node *yaml.Node, at place) (string, bool) {
	switch {
	case node.Kind != yaml.ScalarNode:
		d.fail(at, "must be a single value")
		return "", false
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool"}, node.ShortTag()):
		d.fail(at, "has a YAML tag that is not supported; quote a value that starts with !")
		return "", false
	}
	text, err := d.expand(node.Value)
	if err != nil {
		d.problems.add(at, err)
	}
	return text, err == nil
}

func (d *decoder) baseURL(node *yaml.Node, at place) *baseURL {
	if isNull(node) {
		return nil
	}
	text, ok := d.text(node, at)
	if !ok {
		return nil
	}
	base, err := parseBaseURL(text)
	if err != nil {
		d.problems.add(at, err)
	}
	return base
}

func (d *decoder) headers(node *yaml.Node, at place) http.Header {
	entries := d.entries(node, at, http.CanonicalHeaderKey, func(e entry, firstLine int) {
		d.fail(at.child(showKey(e.key), e.line), "is set twice, first on line %d", firstLine)
	})
	if len(entries) > maxHeaders {
		d.fail(at, "must hold at most %d, got %d", maxHeaders, len(entries))
		return nil
	}
	headers := make(http.Header, len(entries))
	for _, e := range entries {
		switch err := checkHeaderName(e.key); {
		case err != nil:
			d.problems.add(at.onLine(e.line), err)
		case isMisplacedSetting(e.key):
			d.fail(at.child(e.key, e.line), "is a setting, not a header; is it indented too far?")
		case isNull(e.value) && e.value.Value == "":
			// In {Name: a, b} the b is such a key, so it is not shown.
			d.fail(at.onLine(e.line), "has a name with no value; quote a value that holds a comma or #, or write null to drop an inherited header")
		default:
			headers[http.CanonicalHeaderKey(e.key)] = d.headerValues(e.value, at.child(e.key, e.line))
		}
	}
	return headers
}

// isMisplacedSetting recognises a client's key that would pass for a header, as it
// has a single value. With hyphens, the name is taken to be meant as a header.
func isMisplacedSetting(name string) bool {
	id := keyID(name)
	return !strings.Contains(name, "-") &&
		(id == "baseurl" || slices.ContainsFunc(optionSettings, func(s setting) bool { return s.id == id && s.parse != nil }))
}

func (d *decoder) headerValues(node *yaml.Node, at place) []string {
	if isNull(node) {
		return nil
	}
	nodes := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		nodes = node.Content
	}
	var values []string
	for _, node := range nodes {
		if node = unalias(node); isNull(node) {
			d.fail(at, "has an empty item")
		} else if text, ok := d.text(node, at); ok {
			value, err := cleanHeaderValue(text)
			if values = append(values, value); err != nil {
				d.problems.add(at, err)
			}
		}
	}
	return values
}
