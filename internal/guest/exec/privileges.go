package exec

import (
	"context"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// checkPrivileges refuses a plan that the login could not finish, before the run's first write.
func (r *run) checkPrivileges(ctx context.Context, o *Observation) {
	if len(o.Steps) == 0 || len(r.attempts) > 0 || r.env.Client.IsRoot() || o.Guest == nil || o.Guest.Assumed {
		return
	}
	var denied []model.Need
	isAuditor := false
	err := r.reader.Answer(ctx, o.Answers, func() {
		denied = slices.DeleteFunc(r.needs(o), func(need model.Need) bool { return !o.Answers.Denies(need) })
		isAuditor = len(denied) > 0 && mayOnlyAudit(o)
	})
	if err != nil || len(denied) == 0 { // what cannot be read is left for the writes to find out
		return
	}
	var problems option.Problems
	for _, refusal := range refusals(denied) {
		if r.env.Check && isAuditor { // such a login is there to watch for drift
			o.Warnings = append(o.Warnings, refusal.Error())
		} else {
			problems.Add(refusal)
		}
	}
	problems.Add(o.Err)
	o.Err = problems.Err()
}

// needs returns the privileges that a plan takes, each with its paths. It leaves out those that only the apply can check.
func (r *run) needs(o *Observation) []model.Need {
	var needs []model.Need
	guestPaths := []string{cluster.GuestACL(o.Guest.VMID)}
	for _, op := range o.Steps {
		for _, need := range op.Needs {
			guestPaths = withPools(guestPaths, need)
			if len(need.Paths) == 0 && strings.HasPrefix(need.Privilege, "VM.") {
				need.Paths = guestPaths
			}
			needs = append(needs, need)
		}
	}
	if r.task.Args.Bool("wait_for_ip") && o.Guest.Type == cluster.QEMU && o.Guest.IsUp() {
		needs = append(needs, model.Need{Option: "wait_for_ip", Privilege: agentPrivilege(o.Answers), Paths: guestPaths})
	}
	return slices.DeleteFunc(needs, func(need model.Need) bool { return slices.ContainsFunc(need.Paths, r.isKnownLater) })
}

// isKnownLater reports whether only the apply can know an ACL path, or what the login may do there.
// An earlier entry of a site may make a guest, or put it into a pool that grants more.
func (r *run) isKnownLater(path string) bool {
	return path == "/storage/" || strings.Contains(path, option.Unknown) || len(r.env.Forecast) > 0 && strings.HasPrefix(path, "/vms/")
}

// agentPrivilege returns what it takes to ask a VM's guest agent for its addresses.
func agentPrivilege(answers *cluster.Answers) string {
	const before9, since9 = "VM.Monitor", "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted"
	switch version, err := cluster.Version().Ask(answers); {
	case err != nil:
		return since9 + "|" + before9
	case version.AtLeast("9.0"):
		return since9
	}
	return before9
}

// mayOnlyAudit reports whether the login may see the guest and change nothing about it, also through a pool that it joins.
// VM.Monitor counts as seeing, since PVE 8 has no smaller privilege for reading a VM's addresses.
func mayOnlyAudit(o *Observation) bool {
	paths := []string{cluster.GuestACL(o.Guest.VMID)}
	for _, op := range o.Steps {
		for _, need := range op.Needs {
			paths = withPools(paths, need)
		}
	}
	var held []string
	for _, path := range paths {
		privileges, _ := cluster.PrivilegesOn(path).Ask(o.Answers)
		held = append(held, idem.Keys(privileges)...)
	}
	changes := func(name string) bool { return !strings.HasSuffix(name, ".Audit") && name != "VM.Monitor" }
	return slices.Contains(held, "VM.Audit") && !slices.ContainsFunc(held, changes)
}

// withPools adds the pools that a need names to a guest's ACL paths. A step names a pool to put
// the guest into it, and from then on the pool's grants count for the guest.
func withPools(guestPaths []string, need model.Need) []string {
	for _, path := range need.Paths {
		if strings.HasPrefix(path, "/pool/") && !slices.Contains(guestPaths, path) {
			guestPaths = slices.Concat(guestPaths, []string{path})
		}
	}
	return guestPaths
}

// refusals returns one error for each privilege and path, under the first option that needs it.
func refusals(denied []model.Need) []*option.Error {
	var firsts []model.Need
	options := map[string][]string{}
	for _, need := range denied {
		key := need.String()
		if options[key] == nil {
			firsts = append(firsts, need)
		}
		if !slices.Contains(options[key], need.Option) {
			options[key] = append(options[key], need.Option)
		}
	}
	errs := make([]*option.Error, len(firsts))
	for i, need := range firsts {
		errs[i] = &option.Error{Path: need.Option, Text: need.Refusal()}
		if others := options[need.String()][1:]; len(others) > 0 {
			errs[i].Text += " (it is also needed for " + strings.Join(others, ", ") + ")"
		}
	}
	return errs
}
