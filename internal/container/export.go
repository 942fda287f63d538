package container

import "idem.pve/internal/guest"

func completeExport(e *guest.Export) {
	if e.Args["unprivileged"] == nil { // an absent key means privileged, but our default for a new one does not
		e.Put("unprivileged", false)
	}
	if e.Args["env"] != nil {
		delete(e.Args, "env")
		e.LeaveOut("env", "it may hold secrets")
	}
	e.UnsetIfAbsent("hostname", "swap")
	e.Todo["ostemplate"] = "the template to create it from, which PVE does not record"
}
