package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
)

// routes holds the API's calls by path and method.
type routes map[string]map[string]call

type call struct {
	Parameters struct{ Properties map[string]property }
}

// A property is a parameter, or a key of a property string.
type property struct {
	Type             string
	Enum             []scalar
	Default          scalar
	Minimum, Maximum scalar
	MaxLength        scalar
	Optional         scalar
	DefaultKey       scalar `json:"default_key"`
	Alias, KeyAlias  string
	Pattern          string
	Format           format
}

// A scalar is the text of a JSON value, since Perl writes the same number now as 1 and now as "1".
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// A format is the keys of a property string, or just a name that PVE's source explains.
type format struct {
	name string
	keys map[string]property
}

func (f *format) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, &f.keys)
	}
	return json.Unmarshal(data, &f.name)
}

// A treeNode is one path of apidata.js.
type treeNode struct {
	Path     string
	Info     map[string]call
	Children []treeNode
}

func (r routes) add(tree []treeNode) {
	for _, node := range tree {
		r[node.Path] = node.Info
		r.add(node.Children)
	}
}

func loadSchema(file string) (routes, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	// apidata.js assigns the JSON to a variable, and may go on with code.
	data = data[max(bytes.IndexAny(data, "[{"), 0):]
	reader := json.NewDecoder(bytes.NewReader(data))
	flat := struct{ Paths routes }{routes{}}
	if bytes.HasPrefix(data, []byte("[")) {
		var tree []treeNode
		err = reader.Decode(&tree)
		flat.Paths.add(tree)
	} else {
		err = reader.Decode(&flat)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is no PVE schema: %w", file, err)
	}
	return flat.Paths, nil
}
