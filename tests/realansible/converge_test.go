package realansible

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSameSteps(t *testing.T) {
	taken := Step{"update", "mp0", "attach local-lvm:vm-100-disk-1 (1G)"}
	for name, tc := range map[string]struct {
		previewed []Step
		same      bool
	}{
		"equal":            {[]Step{taken}, true},
		"an unknown value": {[]Step{{"update", "mp0", "attach (known after apply) (1G)"}}, true},
		"another size":     {[]Step{{"update", "mp0", "attach (known after apply) (2G)"}}, false},
		"another slot":     {[]Step{{"update", "mp1", taken.Summary}}, false},
		"another action":   {[]Step{{"grow", "mp0", taken.Summary}}, false},
		"one step more":    {[]Step{taken, taken}, false},
		"no step":          {nil, false},
	} {
		err := sameSteps([]Task{{Steps: tc.previewed}}, []Task{{Steps: []Step{taken}}})
		assert.Equal(t, tc.same, err == nil, "%s: %v", name, err)
	}
}
