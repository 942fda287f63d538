// Package properties holds random tasks on random guests, and every row of the option tables, to the promises.
package properties

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

// TestMain sets defaults that -rapid.seed and -rapid.checks override. A soak run takes a new seed each time.
func TestMain(m *testing.M) {
	tier.Economize()
	flag.Parse()
	defaults := map[string]string{"rapid.nofailfile": "true", "rapid.seed": "1", "rapid.checks": "150"}
	switch {
	case tier.Soak():
		defaults["rapid.seed"], defaults["rapid.checks"] = "0", "4000"
	case tier.Whole():
		defaults["rapid.checks"] = "500"
	}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// floors are the least share of cases, in percent, that must have a trait, in a run of 500 or more.
// They show when the generators no longer reach some part of the product.
var floors = map[string]float64{
	"writes": 45, "is refused": 10, "is spelt another way": 80,
	"writes, runs": 15, "writes, has pending changes": 4, "writes, has a snapshot": 3, "writes, is protected": 1, "writes, is a template": 1,
	"writes, has a pending replacement": 0.5, "writes, is under HA": 0.5,
	"writes, has an unknown key": 10, "writes, borrows a volume": 5, "writes, lends a volume": 3, "writes, has another type of storage": 15,
	"edits an interface without naming its MAC": 5, "destroys a volume": 3, "leaves something pending": 3,
	"step create": 1, "step clone": 1, "step restore": 1, "step update": 25, "step grow": 3, "step move": 1, "step take": 0.5, "step detach": 3,
	"step delete": 3, "step start": 2, "step stop": 1, "step restart": 1, "step migrate": 0.2,
}

func TestRandomTasksKeepThePromises(t *testing.T) {
	t.Parallel()
	for _, k := range []*kind{virtualMachine, container} {
		t.Run(k.module, func(t *testing.T) {
			t.Parallel()
			counts, cases := map[string]int{}, 0
			rapid.Check(t, func(rt *rapid.T) {
				w, faults := runCase(t, rt, k)
				if len(faults) > 0 {
					rt.Fatalf("%s\n\nafter\n%s", strings.Join(faults, "\n"), strings.Join(w.history, "\n"))
				}
				cases++
				for trait := range w.traits {
					counts[trait]++
				}
			})
			for _, trait := range slices.Sorted(maps.Keys(floors)) {
				t.Logf("%5d of %d: %s", counts[trait], cases, trait)
				if cases >= 500 {
					assert.GreaterOrEqual(t, 100*float64(counts[trait])/float64(cases), floors[trait], "percent of cases: %s", trait)
				}
			}
		})
	}
}

// runCase makes a world, runs a task in it, and returns the promises that it broke.
func runCase(t *testing.T, rt *rapid.T, k *kind) (*world, []string) {
	t.Helper()
	w := &world{T: rt, kind: k, nodes: 1, traits: map[string]bool{}}
	if w.chance(8, "two nodes") {
		w.nodes = 2
	}
	version := pick(w, "version", "9.2", "9.2", "8.4", "8.0")
	storage := "lvmthin"
	if w.traits["has another type of storage"] = w.chance(2, "other storage"); w.traits["has another type of storage"] {
		types := slices.DeleteFunc(pvesim.StorageTypes(), func(name string) bool { return name == storage || name == "lvm-qcow2" && version < "9" })
		storage = pick(w, "storage type", types...)
	}
	w.history = append(w.history, fmt.Sprintf("PVE %s on %d nodes, with %s", version, w.nodes, storage))
	sim, err := pvesim.Start(pvesim.Options{Nodes: w.nodes, Version: version, Storage: storage, TimeScale: 0.001})
	if err != nil {
		t.Fatal(err)
	}
	defer sim.Close()
	w.Cluster = &moduletest.Cluster{Sim: sim, T: t, Login: sim.Env()}
	w.populate()
	asked := w.drawTask()
	plain := asked.spell(speller{})
	other := asked.spell(speller{rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "spelling"), 0))})
	w.history = append(w.history, plain.Module+": "+asJSON(plain.Args), "spelt as "+asJSON(other.Args))
	w.traits["is spelt another way"] = asJSON(plain.Args) != asJSON(other.Args)
	faults := w.hold(asked, plain, other)
	maps.DeleteFunc(w.traits, func(_ string, has bool) bool { return !has })
	return w, faults
}

func (w *world) hold(asked task, plain, other moduletest.Task) []string {
	o := &outcome{task: asked, before: w.state(), underHA: w.traits["is under HA"]}
	var previews []moduletest.Result
	for _, spelt := range []moduletest.Task{plain, other} {
		previews = append(previews, w.Cluster.Run(spelt, true))
		if writes := w.Writes(); len(writes) > 0 {
			o.fault("check mode wrote: %q", writes)
		}
	}
	preview := previews[0]
	if !reflect.DeepEqual(preview, previews[1]) {
		o.fault("spelling: the previews differ:\n%v\n%v", preview, previews[1])
	}

	result := w.Cluster.Run(other, false)
	writes := w.Writes()
	o.after = w.state()
	w.history = append(w.history, fmt.Sprintf("steps %q, writes %q", result.Steps(), writes))
	if result.Failed() {
		w.traits["is refused"] = true
		switch msg := result.Text("msg"); {
		case isForetoldFaultOfPVE(preview, msg) && reflect.DeepEqual(o.before, o.after):
		case len(writes) > 0 || !reflect.DeepEqual(o.before, o.after):
			o.fault("failed after a write: %s", msg)
		case strings.Contains(msg, "internal error"):
			o.fault("panic: %s", msg)
		case !preview.Failed() && !strings.Contains(preview.Text("warnings"), "the preview assumes"):
			o.fault("check mode did not foresee: %s", msg)
		}
		return o.faults
	}

	for _, key := range []string{"failed", "steps", "pending", "status"} {
		if !reflect.DeepEqual(preview[key], result[key]) {
			o.fault("check mode's %s: %v, and the apply's: %v %s", key, preview[key], result[key], preview.Text("msg"))
		}
	}
	if result.Changed() != (len(writes) > 0) {
		o.fault("changed is %t, with the writes %q", result.Changed(), writes)
	}
	o.judge()
	w.checkOutsideTheConfig(o)
	if asked.state == "restarted" { // which restarts every time
		plain.Args["state"] = "started"
	}
	if again := w.Cluster.Run(plain, false); again.Failed() || again.Changed() || len(w.Writes()) > 0 {
		o.fault("second run: %q %s", w.Writes(), again.Text("msg"))
	}
	if len(writes) > 0 {
		w.note(o, result)
	}
	return o.faults
}

// isForetoldFaultOfPVE reports whether a clone failed on a fault of PVE 9.2 of which the preview warned.
// The modules do not refuse such a clone, because a later PVE may make it.
func isForetoldFaultOfPVE(preview moduletest.Result, msg string) bool {
	return strings.Contains(preview.Text("warnings"), "fails to copy a cloud-init drive") && strings.Contains(msg, "does not match requested format")
}

// note records what is interesting about a task that wrote.
func (w *world) note(o *outcome, result moduletest.Result) {
	for trait, has := range maps.Clone(w.traits) {
		w.traits["writes, "+trait] = has
	}
	w.traits["writes"] = true
	for _, step := range result.Steps() {
		w.traits["step "+strings.Fields(step)[0]] = true
	}
	w.traits["leaves something pending"] = len(o.after.guests[o.vmid].pending) > 0
	w.traits["destroys a volume"] = slices.ContainsFunc(o.before.volumes, func(old pvesim.Volume) bool {
		return !slices.ContainsFunc(o.after.volumes, func(v pvesim.Volume) bool { return v.Data == old.Data })
	})
	for key, values := range o.settings {
		old, now := o.before.guests[o.vmid].next()[key], o.after.guests[o.vmid].next()[key]
		if prefix(key) == "net" && old != "" && now != "" && old != now && values["macaddr"]+values["hwaddr"] == "" {
			w.traits["edits an interface without naming its MAC"] = true
		}
	}
}
