package ansible

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/option"
)

// A request is a task's own arguments and what Ansible adds to them.
type request struct {
	args          map[string]any
	module, debug string
	check, diff   bool
	fromAnsible   bool
}

// added are the keys beside the task's own that we act on.
var added = option.Table{
	{Name: "_idem_module", Type: option.String},
	{Name: "_ansible_check_mode", Type: option.Bool},
	{Name: "_ansible_diff", Type: option.Bool},
	{Name: "_ansible_debug", Type: option.Bool},
}

func parse(data []byte) (request, error) {
	args, err := readObject(data)
	if err != nil {
		return request{}, fmt.Errorf("the arguments file %w", err)
	}
	if wrapped, ok := args["ANSIBLE_MODULE_ARGS"].(map[string]any); ok {
		args = wrapped
	}
	dropOmitted(args)
	_, fromAnsible := args["_ansible_version"]
	ours := map[string]any{}
	for key, value := range args {
		if added.Find(key) != nil {
			ours[key] = value
		} else if !strings.HasPrefix(key, "_ansible_") {
			continue
		}
		delete(args, key)
	}
	values, err := added.Decode(ours, option.Input{})
	return request{
		args: args, module: values.Str("_idem_module"), debug: values.Str("_ansible_debug"),
		check: values.Bool("_ansible_check_mode"), diff: values.Bool("_ansible_diff"), fromAnsible: fromAnsible,
	}, err
}

// readObject's errors never quote the input, whose secrets are not known yet.
func readObject(data []byte) (map[string]any, error) {
	const remedy = "; for a YAML spec, use `plan -f` or `apply -f`"
	text, err := job.ReadText(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if farTooMany(text) {
		return nil, fmt.Errorf("is refused: %w", job.ErrTooMany)
	}
	reader := json.NewDecoder(bytes.NewReader(text))
	reader.UseNumber()
	var args map[string]any
	err = reader.Decode(&args)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if strings.Contains(syntax.Error(), "max depth") {
			return nil, fmt.Errorf("is refused: %w", job.ErrTooDeep)
		}
		line := 1 + bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n"))
		return nil, fmt.Errorf("is not valid JSON (line %d, byte %d)%s", line, syntax.Offset, remedy)
	}
	if _, rest := reader.Token(); err != nil || args == nil || rest != io.EOF {
		return nil, errors.New("must hold one complete JSON object" + remedy)
	}
	return args, nil
}

// dropOmitted removes the marks that `omit` leaves behind in older releases of Ansible.
func dropOmitted(value any) any {
	omitted := func(value any) bool {
		text, _ := value.(string)
		return strings.HasPrefix(text, "__omit_place_holder__")
	}
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if value[key] = dropOmitted(field); omitted(field) {
				delete(value, key)
			}
		}
	case []any:
		for i, item := range value {
			value[i] = dropOmitted(item)
		}
		return slices.DeleteFunc(value, omitted)
	}
	return value
}
