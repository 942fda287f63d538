package ansible

import (
	"bytes"
	"encoding/json"

	"idem.pve/internal/job"
)

// maxTokens is well above what job.MaxValues needs, with keys, closing brackets and the arguments that Ansible adds.
const maxTokens = 5 * job.MaxValues

// farTooMany reports whether JSON holds so many values that it is not worth the memory to decode and count them.
func farTooMany(text []byte) bool {
	if bytes.Count(text, []byte(",")) < job.MaxValues {
		return false
	}
	reader := json.NewDecoder(bytes.NewReader(text))
	for range maxTokens {
		if _, err := reader.Token(); err != nil {
			return false
		}
	}
	return true
}
