package ansible

import (
	"bytes"
	"encoding/json"

	"idem.pve/internal/job"
)

// maxTokens is well above what job.MaxValues needs, with keys, closing brackets and the arguments that Ansible adds.
const maxTokens = 5 * job.MaxValues

// farTooMany reports whether JSON holds so many values that it is not worth the memory to decode and count them.
// Each of a site's entries is a task, and so has a count of its own.
func farTooMany(text []byte) bool {
	if bytes.Count(text, []byte(",")) < job.MaxValues {
		return false
	}
	reader := json.NewDecoder(bytes.NewReader(text))
	var previous json.Token
	depth, entriesDepth := 0, -1
	for count := 0; count < maxTokens; count++ {
		token, err := reader.Token()
		switch {
		case err != nil:
			return false
		case token == json.Delim('{') && depth == entriesDepth:
			count = 0
		case token == json.Delim('[') && previous == "entries" && entriesDepth < 0:
			entriesDepth = depth + 1
		}
		switch previous = token; token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
	}
	return true
}
