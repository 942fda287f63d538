package site_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/module"
	"idem.pve/internal/site"
	"idem.pve/pkg/idem"
)

// An instant task changes something in no time, so that only the site's own cost is left.
type instant struct{ links module.Links }

func (i instant) Links() module.Links { return i.links }

func (instant) Run(context.Context, *module.Env) (module.Result, error) {
	return module.Result{Steps: []idem.Step{{Action: "update"}}}, nil
}

// Ten times the entries should take about ten times as long, in every shape.
func BenchmarkApply(b *testing.B) {
	guest, web := func(i int) []module.Link { return []module.Link{module.GuestByVMID(100 + i)} }, module.Guest("qemu", "web")
	for name, shape := range map[string]func(i int) (links module.Links, host string){
		"clones of one template": func(i int) (module.Links, string) { return module.Links{Manages: guest(i), Needs: guest(0)}, "" },
		"a chain":                func(i int) (module.Links, string) { return module.Links{Manages: guest(i), Needs: guest(i + 1)}, "" },
		"a login for each":       func(i int) (module.Links, string) { return module.Links{Manages: guest(i)}, fmt.Sprint(":", 1+i) },
		"guests with one name": func(i int) (module.Links, string) {
			return module.Links{Manages: guest(i), Provides: []module.Link{web}, ByName: web, ByVMID: guest(i)[0]}, ""
		},
	} {
		for _, size := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				entries := make([]site.Entry, size)
				for i := range entries {
					links, host := shape(i)
					entries[i] = entry(b, instant{links}, host, i)
				}
				for b.Loop() {
					s, err := site.New(entries)
					require.NoError(b, err)
					_, err = s.Apply(b.Context(), site.Options{Parallel: site.DefaultParallel})
					require.NoError(b, err)
				}
			})
		}
	}
}
