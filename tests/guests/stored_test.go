package guests

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestATextIsStoredAsGivenOrRefusedFirst(t *testing.T) {
	acme := base64.StdEncoding.EncodeToString([]byte("Acme, Inc."))
	play(t, map[string]scenario{
		"a comma in the firmware's texts": {
			given: lines{"vm 100 smbios1=sku=a"}, task: `vm: {vmid: 100, smbios1: {manufacturer: "Acme, Inc."}}`, steps: lines{"update"},
			config: pairs{"smbios1": "base64=1,manufacturer=" + acme + ",sku=YQ=="},
		},
		"a comma that is said to be base64": {
			given: lines{"vm 100"}, task: `vm: {vmid: 100, smbios1: {manufacturer: "Acme, Inc.", base64: true}}`, refused: lines{"smbios1", "leave"},
		},
		"texts too long once encoded": {
			given: lines{"vm 100"}, task: `vm: {vmid: 100, smbios1: {serial: "` + strings.Repeat("a b", 130) + `"}}`, refused: lines{"smbios1", "512"},
		},
		"a VM's description of 0":        {given: lines{"vm 100"}, task: `vm: {vmid: 100, description: "0"}`, refused: lines{"description: ", "takes for none"}},
		"a container's description of 0": {given: lines{"ct 100"}, task: `container: {vmid: 100, description: "0\n"}`, refused: lines{"description: ", "takes for none"}},
		"0 in other texts": {
			given: lines{"vm 100"}, task: `vm: {vmid: 100, name: "0", tags: ["0"], description: "00", cloud_init: {storage: nfs, user: "0"}}`, steps: lines{"update"},
		},
	})
}
