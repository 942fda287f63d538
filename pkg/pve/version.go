package pve

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Version is a version of PVE. The zero value means unknown.
type Version struct{ number semver.Version }

// Debian's suffixes (-1, ~rc1) are dropped: to semver they would mean "older than the release".
var versionSyntax = lazyRegexp(`^(\d+(?:\.\d+){0,2})(?:[-~+/]\S*)?$`)

// ParseVersion reads a version such as 9, 8.4, 9.2.11 or 7.4-3.
func ParseVersion(s string) (Version, error) {
	if match := versionSyntax().FindStringSubmatch(strings.TrimSpace(s)); match != nil {
		if number, err := semver.NewVersion(match[1]); err == nil {
			return Version{*semver.New(number.Major(), number.Minor(), number.Patch(), "", "")}, nil
		}
	}
	return Version{}, fmt.Errorf("%q is not a Proxmox version such as 8.4 or 9.0.3", s)
}

// AtLeast reports whether v is minimum or newer; every version is at least "".
// The minimum is meant to be a constant: AtLeast panics if it is malformed.
func (v Version) AtLeast(minimum string) bool {
	return minimum == "" || v.number.GreaterThanEqual(semver.MustParse(minimum))
}

// IsZero reports whether the version is unknown.
func (v Version) IsZero() bool { return v.number.Equal(&semver.Version{}) }

// String has three parts, such as 8.4.0.
func (v Version) String() string { return v.number.String() }
