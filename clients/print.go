package clients

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// String returns the settings in force for every client, whatever their source,
// in the form of a file. The values of headers are masked.
func (r *Registry) String() string {
	g := r.current.Load()
	all := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range g.names {
		put(all, name, g.routes[name].describe())
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	put(root, "clients", all)

	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return "clients: " + err.Error()
	}
	return out.String()
}

func (r *route) describe() *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	if r.base != nil {
		put(node, "base_url", valueNode(r.base.written.String()))
	}
	if len(r.headers) > 0 {
		masked := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range slices.Sorted(maps.Keys(r.headers)) {
			put(masked, name, valueNode("***"))
		}
		put(node, "headers", masked)
	}
	options := describe(&setting{fields: optionSettings}, reflect.ValueOf(r.transport.Options()))
	node.Content = append(node.Content, options.Content...)
	return node
}

func describe(s *setting, value reflect.Value) *yaml.Node {
	switch {
	case s.fields != nil:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, field := range s.fields {
			put(node, field.key, describe(&field, value.FieldByName(field.field)))
		}
		return node
	case s.item != nil:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for i := range value.Len() {
			node.Content = append(node.Content, describe(s.item, value.Index(i)))
		}
		return node
	}
	return valueNode(fmt.Sprint(value))
}

func valueNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: strings.ReplaceAll(text, "${", "$${")}
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	name := new(yaml.Node)
	if name.SetString(key); key == "<<" {
		name.Style = yaml.DoubleQuotedStyle // or it would be read as a merge
	}
	mapping.Content = append(mapping.Content, name, value)
}
