package option

// LocalPath is a file on the machine that runs the module. In a spec file, a relative one starts at that file's folder.
var LocalPath = &Type{Ansible: "str", Parse: parseString}
