package pvesim

import (
	"encoding/json"
	"net/url"

	"idem.pve/tests/pvesim/internal/core"
)

// Guest is a VM or a container.
type Guest struct {
	VMID             int
	Type, Node, Name string // Type is qemu or lxc
	Running          bool
	Starts           int // how often it has booted
}

// Volume is a guest's volume.
type Volume struct {
	ID, Node string // Node is empty on shared storage
	Size     int64
	Data     string // stands for the contents: a copy, move or rename keeps it
}

// Call makes a request as root@pam, without HTTP and without recording it. It returns the reply's data
// as encoding/json decodes it, after waiting for the task and any that it starts. Their failure is the error.
func (s *Sim) Call(method, path string, params map[string]string) (any, error) {
	call := core.Call{Method: method, Path: path, Params: url.Values{}, User: core.Root}
	for key, value := range params {
		call.Params.Set(key, value)
	}
	reply, task, err := s.cluster.Serve(call)
	for ; err == nil && task != nil; task = task.Next {
		<-task.Done()
		err = task.Err()
	}
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(reply["data"])
	if err != nil {
		return nil, err
	}
	var data any
	err = json.Unmarshal(text, &data)
	return data, err
}

// Idle waits until no handler, task or queued HA or reboot work runs.
func (s *Sim) Idle() { s.cluster.Idle() }

// Config returns a guest's config as it is in effect, with nothing masked, or nil if there is no such guest.
func (s *Sim) Config(vmid int) (config map[string]string) {
	s.cluster.Do(func() {
		if g := s.cluster.Guest(vmid); g != nil {
			config = g.Conf.Values.Clone()
		}
	})
	return config
}

// Pending returns a guest's pending values, or nil if there is no such guest. Pending deletions are
// listed under "delete", a forced one with "!": "net0,!scsi1".
func (s *Sim) Pending(vmid int) (pending map[string]string) {
	s.cluster.Do(func() {
		if g := s.cluster.Guest(vmid); g != nil {
			if pending = g.Conf.Pending.Clone(); len(g.Conf.Deletes) > 0 {
				pending["delete"] = g.Conf.DeleteList()
			}
		}
	})
	return pending
}

// Guests returns all guests by ascending VMID.
func (s *Sim) Guests() (guests []Guest) {
	s.cluster.Do(func() {
		for _, g := range s.cluster.Guests() {
			guests = append(guests, Guest{VMID: g.VMID, Type: g.Kind.Type, Node: g.Node.Name, Name: g.Name(), Running: g.Running, Starts: g.Starts})
		}
	})
	return guests
}

// Volumes returns every guest volume on every storage, whether or not a config names it.
func (s *Sim) Volumes() (volumes []Volume) {
	s.cluster.Do(func() {
		for _, v := range s.storages.Volumes() {
			volumes = append(volumes, Volume{ID: v.ID, Node: v.Node, Size: v.Size, Data: v.Data})
		}
	})
	return volumes
}

// HostPath returns where the simulator keeps the file that a node has at a path such as /var/lib/vz/snippets/a.yml.
func (s *Sim) HostPath(node, path string) string { return s.storages.HostPath(node, path) }
