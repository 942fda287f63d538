// Package pve is a thin client for the Proxmox VE (PVE) API.
//
// It knows how to log in, how PVE reports errors and runs tasks, and the syntax
// of its values: property strings, sizes, volume IDs, task IDs and versions.
// It has no struct for a guest's config, so it never drops a key that it does not know.
//
// Reads are retried. A write is sent once: if its reply is lost the error's
// [Kind] is [Uncertain], and the caller should look before it writes again.
package pve
