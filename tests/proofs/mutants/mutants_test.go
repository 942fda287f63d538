// Package mutants_test shows that the proofs can fail. It breaks the product in a build overlay, never in the tree.
package mutants_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
)

// A mutant is one edit of one file, and the proof that must then fail with the given words.
type mutant struct {
	name           string
	quick          bool // it runs outside a soak too
	file, old, new string
	pkg, proof     string
	says           string
}

const (
	edits     = "TestAnEditBetweenOurReadAndOurWriteIsKept/"
	firewalls = "TestNoStepOfARandomFirewallLocksOutOrLetsIn"
	matrix    = "TestAFaultAtEveryRequest/"
	copies    = "TestRandomSnapshotsAndBackupsKeepThePromises/"
)

var mutants = []mutant{
	{name: "resend a write blindly", quick: true, file: "pkg/pve/client.go",
		old: "data, err := c.send(ctx, request{Call: call})",
		new: "data, err := c.send(ctx, request{Call: call}); if KindOf(err) == Uncertain { data, err = c.send(ctx, request{Call: call}) }",
		pkg: "faults", proof: matrix + "2-container/reply-lost", says: "the steps reported"},
	{name: "drop the digest", quick: true, file: "internal/guest/plan/edit.go",
		old: `pve.Params{"digest": g.Digest}`, new: `pve.Params{}`,
		pkg: "forks", proof: edits + "a_new_disk", says: "serial=theirs"},
	{name: "forget the MAC", quick: true, file: "internal/guest/plan/settings.go",
		old: "text, err := merged.Format(s.Row.BareKey())", new: `delete(merged, "hwaddr"); text, err := merged.Format(s.Row.BareKey())`,
		pkg: "forks", proof: edits + "a_container's_interface", says: "hwaddr=BC:24:11:00:00:99"},
	{name: "take the lowest free VMID", file: "internal/guest/exec/vmid.go",
		old: "case f.task.NextVMID:", new: "case true:",
		pkg: "forks", proof: "TestNoTwinWhenALowerVMIDComesFree", says: "the guests"},
	{name: "pass over a guest in flight", file: "internal/guest/exec/vmid.go",
		old: "case listed && g.IsUnfinished():", new: "case false:",
		pkg: "faults", proof: matrix + "2-container/killed-during", says: "after the rerun"},
	{name: "plan from the plain config", file: "internal/cluster/config.go",
		old: "config.Pending[row.Key] =", new: "config.Current[row.Key] =",
		pkg: "faults", proof: "TestAWriteThatFailedHalfWayIsFinished/with_nothing_else", says: "vm-100-disk-1"},
	{name: "allocate a container's volumes in one request", file: "internal/guest/plan/edit.go",
		old: "if e.Allocates && traits.AllocatesOneByOne {", new: "if false {",
		pkg: "faults", proof: "TestAWriteThatFailedHalfWayIsFinished/container", says: "in no config"},
	{name: "move a volume without the digest", file: "internal/guest/plan/move.go",
		old: `, params["digest"] = slot, g.Digest`, new: " = slot",
		pkg: "forks", proof: edits + "moving_a_mount", says: "expected: true"},
	{name: "destroy on an old reading", file: "internal/guest/exec/send.go",
		old: "if r.observation.configMayBeStale() &&", new: "if false &&",
		pkg: "forks", proof: edits + "destroying_a_VM_whose", says: "the volumes' contents"},
	{name: "give up at a lock timeout", file: "internal/module/retry.go",
		old: "pve.Busy, ", new: "",
		pkg: "faults", proof: matrix + "5-disk-tasks/lock-timeout", says: "can't lock file"},
	{name: "take a failed task for a success", file: "pkg/pve/task.go",
		old: `case exit == "OK":`, new: `case exit != "":`,
		pkg: "faults", proof: matrix + "5-disk-tasks/task-fails", says: "must name the task"},
	{name: "give up on an API that restarts", file: "pkg/pve/transport.go",
		old: "c.reached.Store(true)", new: "",
		pkg: "faults", proof: "TestTheAPIRestartsInTheMiddleOfATask", says: "cannot connect"},
	{name: "undo nothing after a failure", file: "internal/guest/exec/run.go",
		old: "out.Steps = append(out.Steps, r.undoTemporary(ctx)...)", new: "",
		pkg: "faults", proof: "TestAFailedRunPutsBackPowerAndProtection", says: "Should be true"},
	{name: "drop a sub-key that the task does not name", file: "internal/option/fields.go",
		old: "maps.Copy(merged, have)", new: `maps.Copy(merged, have); if _, named := want["firewall"]; !named { delete(merged, "firewall") }`,
		pkg: "properties", proof: "TestRandomTasksKeepThePromises/container", says: `unnamed: net\d+ firewall went from "1" to ""`},
	{name: "let vzdump prune", file: "internal/backup/steps.go",
		old: "		checkRoom(b, storage, earlier, made.Protected, params)", new: `params["remove"] = "1"`,
		pkg: "properties", proof: copies + "backup", says: "is gone"},
	{name: "prune by the first line of the notes", file: "internal/backup/plan.go",
		old: "return strings.TrimSpace(", new: "return true || strings.TrimSpace(",
		pkg: "properties", proof: copies + "backup", says: "is gone|more than"},
	{name: "thin snapshots outside the series", file: "internal/snapshot/plan.go",
		old: "!strings.HasPrefix(s.Name, prefix) || ", new: "",
		pkg: "properties", proof: copies + "snapshot", says: "should go: false"},
	{name: "roll back a volume that others use", file: "internal/guest/model/effect.go",
		old: "losses = rollbackLosses(e)", new: "",
		pkg: "properties", proof: copies + "rollback", says: "became"},
	{name: "roll back a protected guest", file: "internal/guest/safety/data.go",
		old: "if op.Has(model.Rollback) {", new: "if op.Has(model.Rollback) { return }; if false {",
		pkg: "properties", proof: copies + "rollback", says: "rolled back"},
	{name: "roll back again after a lost reply", file: "internal/guest/exec/snapshot_backup.go",
		old: "pve.KindOf(err) == pve.Uncertain && ctx.Err() == nil", new: "false",
		pkg: "faults", proof: matrix + "roll-back", says: "how often guests have booted"},
	{name: "pass over a VM that is being restored", file: "internal/cluster/restores.go",
		old: `g.Name == "" && (g.Lock != "" || g.looksRestoring)`, new: "false",
		pkg: "forks", proof: "TestTheLoserOfARaceWaitsForTheRestoreThatWon", says: "the vmid that the loser"},
	{name: "keep the empty VM of a failed restore", file: "internal/guest/exec/run.go",
		old: "r.removeStub(ctx, err)", new: "",
		pkg: "faults", proof: "TestAFailedRestoreLeavesNoVMBehind", says: "VM 100 is empty"},
	{name: "append raw lines to the file", file: "internal/nodefs/container.go",
		old: "if end < 0 {", new: "if true {",
		pkg: "properties", proof: "TestRandomRawLinesChangeOnlyWhatTheyName", says: "the value did not hold"},
	{name: "write raw lines on an old reading", file: "internal/nodefs/container.go",
		old: "if cluster.DigestOf(file) != digest {", new: "if false {",
		pkg: "forks", proof: "TestRawLinesWaitForABackupThatBeginsMeanwhile", says: "written under the backup's lock"},
	{name: "insert any firewall rule enabled", file: "internal/guest/firewall/order.go",
		old: "rule: l.want[i].disabled()}", new: "rule: l.want[i]}",
		pkg: "properties", proof: firewalls, says: "lets port"},
	{name: "change the firewall's policy before its rules", file: "internal/guest/firewall/plan.go",
		old: "p.planRules(true)", new: "",
		pkg: "properties", proof: firewalls, says: "lets port"},
	{name: "remove a firewall rule without the digest", file: "internal/guest/firewall/plan_rules.go",
		old: `params["digest"] = p.rulesDigest`, new: "",
		pkg: "forks", proof: "TestARuleAddedBetweenOurReadAndOurRemovalCostsNoOther", says: "removed and written anew"},
	{name: "join HA with its default state", file: "internal/guest/ha/plan.go",
		old: "= stateNow(g), stateNow(g)", new: "= stateNow(g), started",
		pkg: "forks", proof: "TestForksJoinAndLeaveHA/ten", says: "stopped"},
	{name: "start before HA has left its error state", file: "internal/guest/exec/await.go",
		old: "case a.Has(model.RequestHA) && a.Guest.HAError:", new: "case false:",
		pkg: "faults", proof: matrix + "recover-from-an-HA-error", says: "did not hold"},
	{name: "show a failure unmasked", file: "internal/report/report.go",
		old: "secrets.Hide(err.Error()), err", new: "err.Error(), err",
		pkg: "input", proof: "TestNoSecretInAnyOutputOfAnyExample", says: `should not contain "MARKED"`},
}

func TestEachMutantIsCaught(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			path := filepath.Join(locate.Root(), m.file)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), m.old), "%s must have %q once; bring the mutant up to date", m.file, m.old)
			if !m.quick && os.Getenv("IDEM_SOAK") == "" {
				t.Skip("it still applies, and is run by `make soak`")
			}

			dir := t.TempDir()
			broken, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
			replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{path: broken}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
			require.NoError(t, os.WriteFile(broken, []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600))

			proof := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-run", m.proof, "./tests/proofs/"+m.pkg)
			proof.Dir = locate.Root()
			// In GOFLAGS the overlay also reaches the program that the proof builds.
			proof.Env = append(os.Environ(), "IDEM_SOAK=", "GOFLAGS="+os.Getenv("GOFLAGS")+" '-overlay="+overlay+"'")
			out, err := proof.CombinedOutput()
			require.Error(t, err, "%s did not notice", m.proof)
			require.Contains(t, string(out), "--- FAIL: "+m.proof)
			require.Regexp(t, m.says, string(out), "the proof failed, but for another reason")
		})
	}
}
