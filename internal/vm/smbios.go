package vm

import (
	"encoding/base64"
	"slices"
	"strings"

	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

var smbiosOption = option.Option{
	Name: "smbios1", Type: option.Props, Privilege: privHardware, Doc: "What the firmware reports about the system.", Fields: option.Table{
		{Name: "uuid", Type: option.String, Pattern: uuidPattern, Form: "a UUID", Automatic: option.AnyValue, Same: strings.EqualFold, Doc: "The system's UUID."},
		{Name: "manufacturer", Type: option.String, Doc: "The manufacturer."},
		{Name: "product", Type: option.String, Doc: "The product name."},
		{Name: "version", Type: option.String, Doc: "The version."},
		{Name: "serial", Type: option.String, Doc: "The serial number."},
		{Name: "sku", Type: option.String, Doc: "The SKU."},
		{Name: "family", Type: option.String, Doc: "The product family."},
		{Name: "base64", Type: option.Bool, Automatic: option.AnyValue, Implied: "0",
			Doc: "The texts are given in base64, as one with a comma must be. If left out they are plain, and encoded where PVE needs it."},
	},
}

var smbiosTexts = []string{"manufacturer", "product", "version", "serial", "sku", "family"}

// needsBase64 reports whether a text has a character that PVE takes only in encoded form.
func needsBase64(fields pve.Props) bool {
	return slices.ContainsFunc(smbiosTexts, func(key string) bool {
		return strings.ContainsFunc(strings.TrimRight(fields[key], "="), func(c rune) bool {
			return !strings.ContainsRune("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", c)
		})
	})
}

// encodeSMBIOS encodes the task's plain texts if they need it or the VM's are encoded.
// One flag covers all texts, so raising it encodes those that the task does not name too.
func encodeSMBIOS(want, have pve.Props) {
	encoded := pve.Text(have["base64"]).Bool()
	if _, stated := want["base64"]; stated || !encoded && !needsBase64(want) {
		return
	}
	for _, key := range smbiosTexts {
		text, named := want[key]
		if !named && !encoded {
			text = have[key]
		}
		if text != "" {
			want[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
	}
	want["base64"] = "1"
}

func reviewSMBIOS(r plan.Review) {
	fields, _ := pve.ParseProps(r.Config["smbios1"], "")
	if r.Task.Args.Sub("smbios1").Has("base64") && needsBase64(fields) {
		r.Refuse("smbios1.base64", "is given, so the texts are sent as they are, and one is not base64; leave it out to have them encoded")
	}
}
