package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/pkg/idem"
)

// Withhold moves every value that is or holds a secret from a spec's Args to its Todo. A mask in its place
// would be written to the guest when the spec is applied.
func Withhold(m *module.Module, s module.Spec, secrets *report.Secrets) module.Spec {
	todo := map[string]string{}
	var sift func(o *option.Option, path string, fields map[string]any) map[string]any
	sift = func(o *option.Option, path string, fields map[string]any) map[string]any {
		kept := map[string]any{}
		for key, value := range fields {
			field, _ := child(o, key)
			sub, nested := value.(map[string]any)
			switch text := fmt.Sprint(value); {
			case field != nil && field.Secret, !nested && secrets.Hide(text) != text:
				todo[option.Join(path, key)] = "left out because it holds a secret"
			case nested:
				kept[key] = sift(field, option.Join(path, key), sub)
			default:
				kept[key] = value
			}
		}
		return kept
	}
	args := sift(&option.Option{Fields: m.Options}, "", s.Args)
	maps.Copy(todo, s.Todo)
	return module.Spec{Args: args, Todo: todo}
}

// Format writes a spec as YAML, in the order of the module's table, and if listed as an entry of a site.
func Format(m *module.Module, s module.Spec, listed bool) (string, error) {
	root, err := toNode(&option.Option{Fields: m.Options}, s.Args)
	if err != nil {
		return "", err
	}
	var todo []string
	for _, path := range idem.Keys(s.Todo) {
		todo = append(todo, report.Printable(fmt.Sprintf("# TODO %s: %s", path, strings.Join(strings.Fields(s.Todo[path]), " "))))
	}
	if len(root.Content) > 0 {
		root.Content[0].HeadComment = strings.Join(todo, "\n")
	}
	if listed {
		entry := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: m.Name}, root}}
		root = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{entry}}
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return "", err
	}
	err = encoder.Close()
	return text.String(), err
}

func toNode(o *option.Option, value any) (*yaml.Node, error) {
	node := &yaml.Node{}
	switch value := value.(type) {
	case map[string]any:
		return mappingNode(o, value)
	case []string:
		return listNode(o, value)
	case []any:
		return listNode(o, value)
	case string:
		// The encoder's block style does not bring back leading blanks and unusual line breaks.
		if strings.IndexAny(value, " \t\n") == 0 || strings.ContainsAny(value, "\t\r\u0085\u2028\u2029") || value == "<<" || value == "=" {
			return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}, nil
		}
	}
	return node, node.Encode(value) // quotes what Ansible's YAML would read as something else, such as on
}

func listNode[T any](o *option.Option, items []T) (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	var itemRow *option.Option
	if o != nil && o.Type == option.Records {
		itemRow = &option.Option{Type: option.Props, Fields: o.Fields} // one to a line
	} else if o != nil && !o.Type.Lines {
		node.Style = yaml.FlowStyle
	}
	for _, item := range items {
		value, err := toNode(itemRow, item)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, value)
	}
	return node, nil
}

func mappingNode(o *option.Option, fields map[string]any) (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.MappingNode}
	keys := idem.Keys(fields)
	if o != nil {
		if o.Type == option.Props {
			node.Style = yaml.FlowStyle
		}
		rank := func(key string) uint { // a key without a row comes last
			return uint(slices.IndexFunc(o.Fields, func(field option.Option) bool { return field.Name == key }))
		}
		slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	}
	for _, key := range keys {
		field, _ := child(o, key)
		name, err := toNode(nil, key)
		if err != nil {
			return nil, err
		}
		value, err := toNode(field, fields[key])
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, name, value)
	}
	return node, nil
}
