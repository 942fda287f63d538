package pve

import (
	"regexp"
	"sync"
)

// lazyRegexp compiles on first use, since every task is a new process and needs few of the patterns.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
