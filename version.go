// Package release knows the version of idem.pve, which is stated once, in galaxy.yml.
package release

import (
	_ "embed"

	"gopkg.in/yaml.v3"
)

//go:embed galaxy.yml
var galaxy []byte

// Version returns the collection's version, such as 1.2.0.
func Version() string {
	var collection struct{ Version string }
	if err := yaml.Unmarshal(galaxy, &collection); err != nil {
		panic(err) // the file is compiled in
	}
	return collection.Version
}
