package safety

import (
	"path"
	"reflect"
	"runtime"
	"strings"
)

// GuardNames lets the tests notice a guard that they lack.
func GuardNames() []string {
	var names []string
	add := func(guard any) {
		name := runtime.FuncForPC(reflect.ValueOf(guard).Pointer()).Name()
		names = append(names, strings.TrimPrefix(path.Ext(name), ".guard"))
	}
	for _, guard := range stepGuards {
		add(guard)
	}
	for _, guard := range planGuards {
		add(guard)
	}
	return names
}
