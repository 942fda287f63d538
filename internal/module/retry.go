package module

import (
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Retryable marks the errors of a write after which it is worth observing and planning again.
func Retryable(err error) error {
	switch pve.KindOf(err) {
	case pve.Unsent:
		return &idem.Retry{Err: err}
	case pve.Uncertain:
		return &idem.Retry{Err: err, Uncertain: true}
	case pve.Stale, pve.Busy, pve.Locked, pve.Exists:
		return &idem.Retry{Err: err, Contended: true}
	default:
		return err
	}
}
