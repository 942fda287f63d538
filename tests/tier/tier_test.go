package tier

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASampleIsAShareAndASoakIsAll(t *testing.T) {
	sample := func(soak, seed string) (chosen []int) {
		t.Setenv("IDEM_SOAK", soak)
		t.Setenv("IDEM_SEED", seed)
		for i := range 1000 {
			if OneIn(10, strconv.Itoa(i)) {
				chosen = append(chosen, i)
			}
		}
		return chosen
	}
	assert.InDelta(t, 100, len(sample("", "")), 30)
	assert.NotEqual(t, sample("", ""), sample("", "another"))
	assert.Len(t, sample("1", ""), 1000)
}
