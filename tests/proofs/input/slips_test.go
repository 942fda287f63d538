package input

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/harness"
)

// refusedUnquoted requires of both front ends one message with the parts and without the mark, before any request.
func refusedUnquoted(t *testing.T, tasks map[string][]string) {
	t.Helper()
	c := furnished(t)
	c.ResetRequests()
	for text, parts := range tasks {
		task := harness.Parse(text)
		for name, apply := range frontEnds {
			t.Run(name+"/"+text, func(t *testing.T) {
				message := apply(t, c.Login, task.Module, asJSON(with(validTasks[task.Module], task.Args)))
				requireClear(t, message, parts...)
				requireNoSecret(t, c.Login, message)
			})
		}
	}
	assert.Empty(t, c.Requests())
}

// YAML reads {password:abc} as one key without a value.
func TestAKeyThatRunsOnIntoItsValue(t *testing.T) {
	t.Parallel()
	const cause = "space after the colon is missing"
	refusedUnquoted(t, map[string][]string{
		`vm: {api_password:MARKED}`:                   {"api_password: ", cause, "`api_password: VALUE`"},
		`vm: {cloud_init: {password:MARKED}}`:         {"cloud_init.password: ", cause},
		`vm: {cloud_init: {password=MARKED}}`:         {"cloud_init.password: ", "`password: VALUE`"},
		`vm: {cloud_init: {password:MARKED: MARKED}}`: {"cloud_init.password: ", cause},
		`vm: {networks: {net0:MARKED}}`:               {"networks.net0: ", cause},
		`vm: {networks: {net0: {bridge:MARKED}}}`:     {"networks.net0.bridge: ", cause},
		`vm: {extra: {token:MARKED}}`:                 {"extra.token: ", cause},
		`vm: {extra: {token=MARKED: a}}`:              {"extra.token: ", cause},
		`container: {env: {DB_PASSWORD:MARKED}}`:      {"env: ", cause, "`DB_PASSWORD: VALUE`"},
		`container: {env: {TOKEN:MARKED: a}}`:         {"env: ", cause, "`TOKEN: VALUE`"},
	})
	for _, tc := range []struct{ spec, argument, want string }{
		{`{password:MARKED,MARKED}`, "name=app", "quote the secret"},
		{`{password:MARKED, password:MARKED}`, "name=app", "password is given twice"},
		{`{name: app}`, "password:MARKED=a", "argument 1 is not key=value"},
	} {
		out := program(t, nil, tc.spec, "container", "plan", "-f", "-", tc.argument)
		assert.Contains(t, out.stderr, tc.want)
		requireNoSecret(t, nil, out.all())
	}
}
