package pve

import "fmt"

// UPID identifies a task: UPID:node:pid:pstart:starttime:type:id:user:
type UPID string

var upidSyntax = lazyRegexp(`^UPID:([A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?)` +
	`:[[:xdigit:]]{8}:[[:xdigit:]]{8,9}:[[:xdigit:]]{8}:([^:\s]+):([^:\s]*):[^:\s]+:$`)

// ParseUPID checks that s is a task ID.
func ParseUPID(s string) (UPID, error) {
	if !upidSyntax().MatchString(s) {
		return "", fmt.Errorf("%q is not a Proxmox task ID (UPID)", s)
	}
	return UPID(s), nil
}

// Node is the node that runs the task.
func (u UPID) Node() string { return u.part(1) }

// Type is the kind of task, such as qmclone.
func (u UPID) Type() string { return u.part(2) }

// ID is what the task works on, often a VMID. It may be empty.
func (u UPID) ID() string { return u.part(3) }

func (u UPID) part(group int) string {
	if match := upidSyntax().FindStringSubmatch(string(u)); match != nil {
		return match[group]
	}
	return ""
}
