package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize     = 1 << 20
	maxExpandedSize = 4 << 20 // for aliases, and again for variables
)

// parseDocument returns the root of the one YAML document in data. Its aliases
// are known to end, and to expand to a bounded size.
func parseDocument(data []byte) (*yaml.Node, error) {
	if len(data) > maxFileSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			if root != nil && expandedSize(root, map[*yaml.Node]int{}) > maxExpandedSize {
				return nil, errors.New("the file's aliases contain themselves or expand to more than 4 MiB")
			}
			return root, nil
		case err != nil:
			return nil, explainSyntax(err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, errors.New("the file holds more than one YAML document")
		default:
			root = document.Content[0]
		}
	}
}

// explainSyntax goes by the text of the parser's errors, which have no types.
func explainSyntax(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "unknown anchor"):
		// The one syntax error that quotes the file, here perhaps a password.
		return errors.New("an alias has no anchor; quote a value that starts with *")
	case strings.Contains(text, "expected alphabetic or numeric"):
		return fmt.Errorf("%w; quote a value that starts with * or &", err)
	case strings.Contains(text, "mapping values are not allowed"):
		return fmt.Errorf(`%w; line up the keys of a section, and quote a value that holds ": "`, err)
	case strings.Contains(text, "cannot start any token"):
		return fmt.Errorf("%w; indent with spaces, not tabs, and quote a value that starts with @, %% or `", err)
	case strings.Contains(text, "expected ',' or"):
		return fmt.Errorf("%w; close each { and [, and quote a ${NAME} inside them", err)
	case strings.Contains(text, "invalid Unicode character escape"):
		return fmt.Errorf("%w; write the character itself in place of a surrogate pair", err)
	}
	return err
}

// expandedSize measures a node as if its aliases were written out, without doing so.
func expandedSize(node *yaml.Node, anchors map[*yaml.Node]int) int {
	const tooLarge = maxExpandedSize + 1
	if node.Kind == yaml.AliasNode {
		if size, ended := anchors[node.Alias]; ended {
			return size
		}
		return tooLarge
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), tooLarge)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// An entry is one key of a mapping, with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries lists a mapping, with what it merges through "<<". Keys are the same
// if identify makes them so; doubled is told of each that is written twice.
func (d *decoder) entries(node *yaml.Node, at place, identify func(string) string, doubled func(e entry, firstLine int)) []entry {
	type sighting struct{ mapping, line int }
	var (
		list     []entry
		seen     = map[string]sighting{}
		mappings int
		collect  func(*yaml.Node)
	)
	collect = func(node *yaml.Node) {
		if isNull(node) {
			return
		}
		if node.Kind != yaml.MappingNode {
			d.fail(at.onLine(node.Line), "must be a section of keys and values")
			return
		}
		mappings++
		var merged []*yaml.Node
		for i := 0; i < len(node.Content); i += 2 {
			key, value := unalias(node.Content[i]), unalias(node.Content[i+1])
			switch {
			case key.Kind != yaml.ScalarNode:
				d.fail(at.onLine(key.Line), "has a key that is not text")
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				merged = append(merged, value.Content...)
			case key.ShortTag() == "!!merge":
				merged = append(merged, value)
			default:
				e, id := entry{key.Value, key.Line, value}, identify(key.Value)
				switch first, ok := seen[id]; {
				case !ok:
					list = append(list, e)
				case first.mapping == mappings:
					doubled(e, first.line)
				}
				seen[id] = sighting{mappings, e.line}
			}
		}
		for _, other := range merged {
			collect(unalias(other))
		}
	}
	collect(node)
	return list
}
