package moduletest

import (
	"fmt"
	"strings"
)

// A Result is a module's response.
type Result map[string]any

// At returns the value at a path such as disks.scsi0.volume, or nil.
func (r Result) At(path string) any {
	var value any = map[string]any(r)
	for part := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		value = fields[part]
	}
	return value
}

// Text returns the value at a path as text; "" if there is none.
func (r Result) Text(path string) string {
	if value := r.At(path); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// Failed reports whether the task failed.
func (r Result) Failed() bool { return r["failed"] == true }

// Changed reports whether the task changed something, or would.
func (r Result) Changed() bool { return r["changed"] == true }

// Steps returns each step as "action" or "action slot".
func (r Result) Steps() []string {
	steps, _ := r["steps"].([]any)
	var out []string
	for _, step := range steps {
		fields, _ := step.(map[string]any)
		out = append(out, strings.TrimSpace(Result(fields).Text("action")+" "+Result(fields).Text("slot")))
	}
	return out
}

// Warnings returns the warnings in their order.
func (r Result) Warnings() []string {
	warnings, _ := r["warnings"].([]any)
	var out []string
	for _, warning := range warnings {
		out = append(out, fmt.Sprint(warning))
	}
	return out
}
