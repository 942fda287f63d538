package examples

import (
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/expr-lang/expr"
)

// A scope holds a task's variables. Expressions are those that Jinja and expr read alike:
// paths, indexes, arithmetic, comparisons, and, or, not and in. There are no filters.
type scope map[string]any

// merge returns a new scope, in which later variables win.
func merge(scopes ...scope) scope {
	merged := scope{}
	for _, s := range scopes {
		maps.Copy(merged, s)
	}
	return merged
}

var placeholder = regexp.MustCompile(`\{\{(.*?)\}\}`)

func (s scope) eval(expression string) (any, error) {
	program, err := expr.Compile(expression, expr.Env(map[string]any(s)), expr.DisableAllBuiltins())
	if err != nil {
		return nil, err
	}
	value, err := expr.Run(program, map[string]any(s))
	if err != nil {
		return nil, err
	}
	if value == nil {
		return nil, fmt.Errorf("%q is undefined", expression)
	}
	return s.render(value) // a variable may be a template itself
}

func (s scope) holds(condition string) (bool, error) {
	if condition == "" {
		return true, nil
	}
	value, err := s.eval(condition)
	answer, ok := value.(bool)
	if err == nil && !ok {
		err = fmt.Errorf("%q is not true or false", condition)
	}
	return answer, err
}

// render returns a deep copy of value with its templates filled in.
func (s scope) render(value any) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return s.renderText(value)
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			if out[i], err = s.render(item); err != nil {
				return nil, err
			}
		}
		return out, nil
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, item := range value {
			if out[key], err = s.render(item); err != nil {
				return nil, err
			}
		}
		return out, nil
	}
	return value, nil
}

func (s scope) renderText(text string) (any, error) {
	if strings.Contains(text, "{%") {
		return nil, fmt.Errorf("the player knows no statements: %q", text)
	}
	var out strings.Builder
	end := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		value, err := s.eval(text[at[2]:at[3]])
		if err != nil || at[1]-at[0] == len(text) {
			return value, err
		}
		fmt.Fprint(&out, text[end:at[0]], value)
		end = at[1]
	}
	return out.String() + text[end:], nil
}

// loop calls once, or once for each of items, and returns what Ansible would register.
func (s scope) loop(items any, once func() (map[string]any, error)) (map[string]any, error) {
	if items == nil {
		return once()
	}
	rendered, err := s.render(items)
	if err != nil {
		return nil, err
	}
	list, ok := rendered.([]any)
	if !ok {
		return nil, fmt.Errorf("loop: %v is no list", rendered)
	}
	results, changed := []any{}, false
	for _, item := range list {
		s["item"] = item
		result, err := once()
		if err != nil {
			return nil, err
		}
		result["item"] = item
		results, changed = append(results, result), changed || result["changed"] == true
	}
	return map[string]any{"results": results, "changed": changed}, nil
}
