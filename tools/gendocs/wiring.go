package main

import (
	"fmt"
	"go/format"
	"strings"

	"idem.pve/internal/module"
)

// actionPlugin returns the file by which Ansible finds the shared action for a module.
func actionPlugin(m *module.Module) string {
	return fmt.Sprintf(`# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
# %[1]s

from ..plugin_utils.action import Action


class ActionModule(Action):
    module = %[2]q


def main() -> None:
    """ansible-lint checks a task's options through this, where a module has an action plugin."""
    from ..modules import %[2]s

    %[2]s.main()
`, notice, m.Name)
}

// runtimeMetadata returns meta/runtime.yml, which puts every module into the group that module_defaults names.
func runtimeMetadata(modules []*module.Module) string {
	var text strings.Builder
	fmt.Fprintf(&text, "---\n# %s\nrequires_ansible: \">=2.15.0\"\n\naction_groups:\n  all:\n", notice)
	for _, m := range modules {
		fmt.Fprintf(&text, "    - %s\n", m.Name)
	}
	return text.String()
}

// program returns the source of pve-NAME. It imports its module directly, so that it links no other.
func program(m *module.Module) (string, error) {
	source, err := format.Source(fmt.Appendf(nil, `// %[1]s

// Command pve-%[2]s is the %[2]s module, for Ansible and on the command line.
package main

import (
	"os"

	"idem.pve/internal/cli"
	"idem.pve/internal/%[2]s"
)

func main() { os.Exit(cli.Main("pve-%[2]s", %[2]s.Module)) }
`, notice, m.Name))
	return string(source), err
}
