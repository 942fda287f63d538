package option

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// LocalPath is a file on the machine that runs the module, where ~ is the home folder.
// In a spec file, a relative one starts at that file's folder.
var LocalPath = &Type{Ansible: "str", Parse: parseLocalPath}

func parseLocalPath(o *Option, raw any) (any, error) {
	value, err := parseString(o, raw)
	path, _ := value.(string)
	if err != nil || !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return value, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("starts with ~, but %w; give the whole path", err)
	}
	return home + path[1:], nil
}
