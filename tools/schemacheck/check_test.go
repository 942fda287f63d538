package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

const tinyCall = `{"POST": {"parameters": {"properties": {
	"wheels": {"type": "integer", "optional": 1, "minimum": "2", "maximum": 6, "default": 4},
	"paint": {"type": "string", "optional": 1, "enum": ["red", "blue"], "maxLength": 9, "default": null},
	"door[n]": {"type": "string", "optional": 1, "format": {
		"side": {"type": "string", "default_key": 1},
		"edge": {"alias": "side"},
		"auto-lock": {"type": "boolean", "optional": 1, "default": 0}}}}}}}`

const tinySchema = `{"paths": {"/car": ` + tinyCall + `}}`

func tinyTable() option.Table {
	return option.Table{
		{Name: "wheels", Type: option.Int, Range: "2..6", Implied: "4"},
		{Name: "paint", Type: option.String, Enum: []string{"blue", "red"}, MaxLen: 9},
		{Name: "doors", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "door", Count: 4}}, Fields: option.Table{
			{Name: "side", Aliases: []string{"edge"}, Type: option.String, Bare: true, Required: true},
			{Name: "auto_lock", Key: "auto-lock", Type: option.Bool, Implied: "0"},
		}},
	}
}

func checkTiny(t *testing.T, schema string, rows option.Table, exceptions ...exception) (string, bool, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "schema")
	require.NoError(t, os.WriteFile(file, []byte(schema), 0o600))
	var report strings.Builder
	clean, err := check(&report, file, []subject{{"car", rows, "POST", "/car"}}, exceptions)
	return report.String(), clean, err
}

func TestBothFormsOfSchema(t *testing.T) {
	apidata := `const apiSchema = [{"path": "/", "children": [{"path": "/car", "info": ` + tinyCall + "}]}]\n;\nlet more = 1;"
	for _, schema := range []string{tinySchema, apidata, "\ufeff" + tinySchema} {
		report, clean, err := checkTiny(t, schema, tinyTable())
		require.NoError(t, err)
		assert.True(t, clean)
		assert.Equal(t, "6 keys compared: 0 differences, 0 unexplained, 0 stale exceptions\n", report)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for schema, want := range map[string]string{"": "is no PVE schema", "<html>": "is no PVE schema", "{}": "does not describe POST /car"} {
		_, _, err := checkTiny(t, schema, tinyTable())
		assert.ErrorContains(t, err, want)
	}
}

func TestEachKindOfDifferenceFails(t *testing.T) {
	for want, spoil := range map[string]func(option.Table){
		"car.wheels: missing":                    func(rows option.Table) { rows[0].Name = "tyres" },
		"car.tyres: not in the schema":           func(rows option.Table) { rows[0].Name = "tyres" },
		"car.wheels: type":                       func(rows option.Table) { rows[0].Type = option.Float },
		"car.wheels: range":                      func(rows option.Table) { rows[0].Range = "2.." },
		"car.wheels: default":                    func(rows option.Table) { rows[0].Implied = "3" },
		"car.paint: enum":                        func(rows option.Table) { rows[1].Enum = []string{"red"} },
		"car.paint: length":                      func(rows option.Table) { rows[1].MaxLen = 0 },
		"car.doorN: missing":                     func(rows option.Table) { rows[2].Slots[0].Prefix = "gate" },
		"car.doorN.edge: missing":                func(rows option.Table) { rows[2].Fields[0].Aliases = nil },
		"car.doorN.side: bare key":               func(rows option.Table) { rows[2].Fields[0].Bare = false },
		"car.doorN.side: required":               func(rows option.Table) { rows[2].Fields[0].Required = false },
		"car.doorN.auto-lock: missing":           func(rows option.Table) { rows[2].Fields[1].Only = []string{"hatch"} },
		"car.doorN.auto-lock: type":              func(rows option.Table) { rows[2].Fields[1].Type = option.String },
		"car.doorN.auto_lock: not in the schema": func(rows option.Table) { rows[2].Fields[1].Key = "" },
	} {
		t.Run(want, func(t *testing.T) {
			rows := tinyTable()
			spoil(rows)
			report, clean, err := checkTiny(t, tinySchema, rows)
			require.NoError(t, err)
			assert.False(t, clean)
			assert.Contains(t, report, "UNEXPLAINED "+want)
		})
	}
}

func TestReasons(t *testing.T) {
	rows := append(tinyTable(), option.Option{Name: "wings", Type: option.Int, Since: "9.2"})
	rows[0].Implied, rows[1].Refuse = "", "use a brush"
	meant := exception{"*.wheels", wrongDefault, "it depends on the model"}
	report, clean, err := checkTiny(t, tinySchema, rows, meant, exception{"car.crank", missing, "of an older release"})
	require.NoError(t, err)
	assert.True(t, clean, report)
	for _, reason := range []string{"(it depends on the model)", "(use a brush)", "(new in PVE 9.2)"} {
		assert.Contains(t, report, reason)
	}

	report, clean, err = checkTiny(t, tinySchema, tinyTable(), meant)
	require.NoError(t, err)
	assert.False(t, clean)
	assert.Contains(t, report, "STALE *.wheels: default")
}

func TestModulesAgainstPVE(t *testing.T) {
	file := cmp.Or(os.Getenv("PVE_SCHEMA"), "../../../shared/pve-api-schema.json")
	if _, err := os.Stat(file); err != nil && os.Getenv("PVE_SCHEMA") == "" {
		t.Skip("PVE's schema is not ours to ship; set PVE_SCHEMA to a node's apidata.js")
	}
	var report strings.Builder
	clean, err := check(&report, file, subjects, exceptions)
	require.NoError(t, err)
	faults := slices.DeleteFunc(strings.Split(report.String(), "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "UNEXPLAINED") && !strings.HasPrefix(line, "STALE")
	})
	assert.True(t, clean, strings.Join(faults, "\n"))
}
