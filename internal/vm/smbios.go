package vm

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

var smbiosOption = option.Option{
	Name: "smbios1", Type: option.Props, Privilege: privHardware, Doc: "What the firmware reports about the system.", Fields: option.Table{
		{Name: "uuid", Type: option.String, Pattern: uuidPattern, Form: "a UUID", Automatic: option.AnyValue, Same: strings.EqualFold, Doc: "The system's UUID."},
		{Name: "manufacturer", Type: option.String, AnyText: true, Doc: "The manufacturer."},
		{Name: "product", Type: option.String, AnyText: true, Doc: "The product name."},
		{Name: "version", Type: option.String, AnyText: true, Doc: "The version."},
		{Name: "serial", Type: option.String, AnyText: true, Doc: "The serial number."},
		{Name: "sku", Type: option.String, AnyText: true, Doc: "The SKU."},
		{Name: "family", Type: option.String, AnyText: true, Doc: "The product family."},
		{Name: "base64", Type: option.Bool, Automatic: option.AnyValue, Implied: "0",
			Doc: "The texts are given in base64. If left out they are plain, and encoded where PVE needs it."},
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
	const maxLength = 512
	text, given := r.Config["smbios1"], r.Task.Args.Sub("smbios1")
	switch fields, _ := pve.ParseProps(text, ""); {
	case !r.Changes("smbios1"):
	case given.Has("base64") && (needsBase64(fields) || needsBase64(r.Task.Settings["smbios1"].Fields)):
		r.Refuse("smbios1.base64", "is given, so the texts are sent as they are, and one is not base64; leave it out to have them encoded")
	case len(text) > maxLength:
		r.Refuse("smbios1", "is %d characters long as PVE stores it, and PVE takes at most %d; shorten a text", len(text), maxLength)
	}
}

// addUUID gives a new VM the UUID that PVE makes up only for one without any smbios1.
func addUUID(b *plan.Builder, c *plan.Creation) {
	if c.Params["smbios1"] == "" {
		return
	}
	if _, named := b.Task.Settings["smbios1"].Fields["uuid"]; !named {
		c.Params["smbios1"] += ",uuid=" + randomUUID()
		b.Guest().Current["smbios1"] += ",uuid=" + option.Unknown
	}
}

func randomUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])                      // it never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // version 4 of RFC 9562
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
