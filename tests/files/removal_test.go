package files

import (
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

func absent(name string) args { return args{"name": name, "state": "absent"} }

func TestNothingIsRemovedUnderAnotherName(t *testing.T) {
	b := parallel(t)
	for volume, tc := range map[string]struct {
		task args
		msg  string
	}{
		toolsISO:               {absent("tools.iso.gz"), "if you mean tools.iso"},
		"local:import/a.qcow2": {with(absent("a.img"), asImport), "if you mean a.qcow2"},
		"local:import/b.raw":   {with(absent("b"), asImport), "if you mean b.raw"},
	} {
		b.plant(volume, qcow2(1))
		b.refused(tc.task, tc.msg)
		b.holds(volume, qcow2(1))
	}
	b.settled(with(absent("none.img"), asImport))
}

func TestANameThatPVEWouldRewriteRemovesOneFile(t *testing.T) {
	b := parallel(t)
	const byHand, stored = "local:iso/by hand+1.iso", "local:iso/by_hand_1.iso"
	task := absent("by hand+1.iso")
	b.plant(byHand, blob(1))
	b.plant(stored, blob(2))
	b.refused(task, "both exist")

	b.run(absent("by_hand_1.iso"))
	require.Equal(t, []string{"DELETE by_hand_1.iso"}, writes(b.Writes()))
	b.holds(byHand, blob(1))
	b.run(task)
	require.Len(t, b.Writes(), 1)
	require.NoFileExists(t, b.path(byHand))
	b.settled(task)

	b.plant(stored, blob(2))
	b.converge(task, "delete")
	require.NoFileExists(t, b.path(stored))
}

func TestANameThatLosesItsLettersGetsAWarning(t *testing.T) {
	b := parallel(t)
	r := b.converge(args{"src": b.local("ä.iso", blob(1))}, "upload")
	require.Contains(t, r.Warnings()[0], "ä.iso means _.iso")
	b.holds("local:iso/_.iso", blob(1))
	require.Empty(t, b.converge(args{"src": b.local("ö.iso", blob(2)), "name": "oe.iso"}, "upload").Warnings())
}

func TestARemovalSaysThatItComparesNoChecksum(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	task := with(absent("tools.iso"), args{"checksum": checksum(blob(2))})
	require.Contains(t, b.preview(task).Warnings()[0], "checksum: is not compared")
	r, sent := b.Converge(b.file(task))
	require.Contains(t, r.Warnings()[0], "checksum: is not compared")
	require.Equal(t, []string{"DELETE tools.iso"}, writes(sent))
	require.NoFileExists(t, b.path(toolsISO))
}

func TestRemovingAPackageNamesTheVersionsThatStay(t *testing.T) {
	b := parallel(t)
	const older = "debian-13-standard_13.0-1_amd64.tar.zst"
	b.plant("local:vztmpl/"+older, blob(1))
	r := b.settled(args{"appliance": "debian-13-standard", "state": "absent"})
	require.Len(t, r.Warnings(), 1)
	require.Contains(t, r.Warnings()[0], older)
	b.holds("local:vztmpl/"+older, blob(1))
}

func TestTheReturnedVolumeRemovesThatVeryFile(t *testing.T) {
	b := parallel(t).withSFTP()
	remove := func(volume string) args { return args{"volume": volume, "state": "absent", "storage": nil} }
	for _, task := range []args{snippet, with(asImport, args{"src": b.local("noble.img", qcow2(1))}), {"appliance": "debian-13-standard"}} {
		volume := b.run(task).Text("volume")
		require.Equal(t, volume, b.converge(remove(volume), "delete")["volume"])
		require.NoFileExists(t, b.path(volume))
	}
	b.plant("local:iso/a_b.iso", blob(1))
	b.settled(remove("local:iso/a b.iso"))
	b.plant("local:iso/a b.iso", blob(1))
	b.converge(with(remove("local:iso/a b.iso"), args{"storage": "local"}), "delete")
	b.holds("local:iso/a_b.iso", blob(1))
	require.True(t, b.preview(remove(option.Unknown)).Changed())
}
