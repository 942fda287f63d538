package report_test

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/pkg/idem"
)

var table = option.Table{
	{Name: "name", Type: option.String, Doc: "Only root may set it."},
	{Name: "pin", Type: option.Verbatim, Secret: true},
	{Name: "init", Type: option.Group, Fields: option.Table{{Name: "pin", Key: "cipin", Type: option.Verbatim, Secret: true}}},
	{Name: "links", Type: option.Slots, Fields: option.Table{{Name: "psk", Type: option.String, Secret: true}}},
}

func TestHide(t *testing.T) {
	for name, tc := range map[string]struct{ args, text, want string }{
		"inside a word":    {`{"pin": "s3cr3t-pin"}`, "xs3cr3t-piny", "x********y"},
		"encoded":          {`{"pin": "a b/c&d\"e"}`, `a+b%2Fc%26d%22e a%20b%2Fc%26d%22e "a b/c&d\"e"`, `******** ******** "********"`},
		"one in another":   {`{"pin": "s3cr3t-pin", "init": {"pin": "s3cr3t-pin-2"}}`, "s3cr3t-pin-2", "********"},
		"alias":            {`{"INIT": {"cipin": "s3cr3t-pin"}}`, "s3cr3t-pin", "********"},
		"in JSON text":     {`{"init": "{\"pin\": \"s3cr3t-pin\"}"}`, "s3cr3t-pin", "********"},
		"in Python text":   {`{"init": "{'pin': 's3cr3t-pin',}"}`, "s3cr3t-pin", "********"},
		"in a slot":        {`{"links": [{"slot": "l0", "psk": "s3cr3t-one"}]}`, "s3cr3t-one", "********"},
		"property string":  {`{"links": {"l0": "mtu=9000,psk=s3cr3t-two"}}`, "9000 s3cr3t-two", "9000 ********"},
		"misspelt option":  {`{"api_passwort": "s3cr3t-pin"}`, "s3cr3t-pin", "********"},
		"wrong type":       {`{"pin": ["s3cr3t-pin"]}`, "s3cr3t-pin", "********"},
		"a rare word":      {`{"pin": "tiger"}`, "a tiger among tigers", "a ******** among tigers"},
		"an everyday word": {`{"pin": "root"}`, `root@pam may not use "root" in rootfs`, `root@pam may not use "********" in rootfs`},
		"the name too":     {`{"pin": "web1", "name": "web1"}`, "create web1 with pin=web1", "create web1 with pin=********"},
		"one letter":       {`{"pin": "a"}`, "add a disk, pin=a", "add a disk, pin=********"},
		"any URL":          {`{}`, "get https://me:p@ss@host/a?v=1&token=abc", "get https://********@host/a?v=1&token=********"},
		"URL's password":   {`{"name": "https://me:s3cr3t%21pin@host/a"}`, "401 for s3cr3t!pin", "401 for ********"},
		"broken URL":       {`{"name": "https://me:s3cr3t/pin@host/a"}`, "parse https://me:s3cr3t/pin@host/a", "parse https://********@host/a"},
		"no login":         {`{"name": "https://host:8443/files/a@2.iso"}`, "https://host:8443/files/a@2.iso", "https://host:8443/files/a@2.iso"},
	} {
		t.Run(name, func(t *testing.T) {
			var raw map[string]any
			require.NoError(t, json.Unmarshal([]byte(tc.args), &raw))
			assert.Equal(t, tc.want, report.FindSecrets(table, raw, nil).Hide(tc.text))
		})
	}
}

func TestDiff(t *testing.T) {
	result := module.Result{Subject: "VM web (100)", Steps: []idem.Step{{Summary: "update it", Changes: []idem.Change{
		{Path: "cores", After: "2"},
		{Path: "size", Before: "8G", After: "20G"},
		{Path: "args", Before: "\x1b[2J"},
		{Path: "description", Before: "one\ntwo", After: "one\n2", Lines: true},
		{Path: "content", Before: "a\r\n", After: "a", Lines: true},
		{Path: "script", Before: "get https://me:old@host\n", After: "get https://me:new@host\n", Lines: true},
	}}}}
	diff, _ := report.New(&module.Module{}, result, nil, &report.Secrets{}).Object(true)["diff"].(map[string]any)
	assert.Equal(t, `VM web (100)
  update it
    + cores: 2
    ~ size: 8G -> 20G
    - args: \x1b[2J -> (none)
    ~ description:
          one
        - two
        + 2
    ~ content:
        - a\r
        + a
          (no line break at the end)
    ~ script: a secret in it changes
`, diff["prepared"])
}

func TestASecretThatChangesBesideAVisibleLineIsShown(t *testing.T) {
	variables := option.Option{Type: &option.Type{Lines: true, Hide: func(text string) string {
		return regexp.MustCompile(`(?m)^(KEY\d)=.*`).ReplaceAllString(text, "$1="+option.Mask)
	}}}
	change := variables.Change("env", "KEY1=old\nKEY2=same\nMODE=a\nURL=db://me:old@host", "KEY1=new\nKEY2=same\nMODE=b\nURL=db://me:new@host")
	result := module.Result{Subject: "app", Steps: []idem.Step{{Summary: "update it", Changes: []idem.Change{change}}}}
	diff, _ := report.New(&module.Module{}, result, nil, &report.Secrets{}).Object(true)["diff"].(map[string]any)
	assert.Equal(t, `app
  update it
    ~ env:
        - KEY1=********
        + KEY1=******** (the secret changes)
          KEY2=********
        - MODE=a
        - URL=db://********@host
        + MODE=b
        + URL=db://********@host (the secret changes)
`, diff["prepared"])
}
