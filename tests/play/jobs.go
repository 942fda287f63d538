package play

// Jobs returns the playbooks of examples/jobs, each stage apart.
func Jobs() []Playbook { return nil }
