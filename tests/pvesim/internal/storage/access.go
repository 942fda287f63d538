package storage

import (
	"os"
	"runtime"

	"idem.pve/tests/pvesim/internal/core"
)

// ACLPath returns a storage's path in the access control list.
func ACLPath(id string) string { return "/storage/" + id }

// CheckAccess fails unless the caller may use a volume, or a path, for the guest vmid (0 for none).
// If content is not empty, the volume must be of that type.
func (m *Manager) CheckAccess(r *core.Request, vmid int, volid, content string) error {
	if _, _, ok := Split(volid); !ok {
		if !r.IsRoot() {
			return core.Errorf("Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 651.")
		}
		return nil
	}
	ref, err := m.Parse(volid)
	if err != nil {
		return err
	}
	if content != "" && ref.Content != content && (content != "rootdir" || ref.Content != "images") {
		return core.Errorf("unable to use volume %s - content type needs to be '%s'", volid, content)
	}
	acl, owner := ACLPath(ref.Storage), core.VMPath(ref.Owner)
	switch {
	case r.Can(acl, "Datastore.Allocate"):
		return nil
	case ref.Content == "iso" || ref.Content == "vztmpl" || ref.Content == "import":
		return r.CheckAny(acl, "Datastore.AllocateSpace", "Datastore.Audit")
	case ref.Owner == 0:
		return core.Errorf("missing privileges to access %s", volid)
	case ref.Owner == vmid:
		return nil
	case ref.Content == "backup":
		return core.AllOf(core.Needs(acl, "Datastore.AllocateSpace"), core.Needs(owner, "VM.Backup"))(r)
	}
	return core.AllOf(core.Needs(acl, "Datastore.Audit"), core.Needs(owner, "VM.Config.Disk"))(r)
}

// CheckHookscript fails unless the volume is an executable snippet.
func (m *Manager) CheckHookscript(node, volid string) error {
	ref, err := m.Parse(volid)
	if err != nil {
		return err
	}
	if ref.Content != "snippets" {
		return core.Errorf("'%s' is not in the snippets directory", volid)
	}
	host, err := m.HostFile(node, volid)
	if err != nil {
		return core.Errorf("script '%s' does not exist", volid)
	}
	// Windows has no such mode bit.
	if info, err := os.Stat(host); err != nil || info.Mode()&0o111 == 0 && runtime.GOOS != "windows" {
		return core.Errorf("script '%s' is not executable", volid)
	}
	return nil
}
