package option

import (
	"errors"
	"strings"
)

// The patterns of a storage's name and of a volume ID. A row whose Pattern starts with VolumePattern names a volume.
const (
	StoragePattern = `[a-zA-Z][a-zA-Z0-9_.-]*[a-zA-Z0-9]`
	VolumePattern  = StoragePattern + `:.+`
)

const (
	severalLines = `.*[\r\n].*`
	// A URL, alone or as a part of a property string. An absolute path is none.
	urlText = `(?s)(.*[,=])?\s*[^/,=\s][^,=]*://.*`
	// YAML, JSON or a script. On one line, `password: abc` would pass for a volume of the storage `password`.
	fileText = `(?s)[#{].*|[\w.-]+:\s.*|` + severalLines
	// PEM, also in base64; the body of an OpenSSH private key; a public key.
	keyText = `(?s).*(-----BEGIN |LS0tLS1CRUdJTi|b3BlbnNzaC1rZXktdjE|\sAAAA[\w+/]{20}).*|` + severalLines

	storeFirst = "store it with idem.pve.file first, and give the `volume` that it returns"
)

var errURL = errors.New("has a URL where a volume ID belongs, and PVE fetches nothing here; " + storeFirst)

func namesVolume(o Option) bool { return strings.HasPrefix(o.Pattern, VolumePattern) }

// misplaced refuses a file's text or URL in place of its name. Either may hold a secret, so the error quotes nothing.
func (o *Option) misplaced(text string) error {
	switch {
	case o.Type == LocalPath && compiled(keyText).MatchString(text):
		return errors.New("holds the text of a key or another file, not its path; save the text in a file, and give that file's path")
	case namesVolume(*o) && compiled(fileText).MatchString(text):
		return errors.New("holds the text of a file, not a volume ID; " + storeFirst)
	case namesVolume(*o) && compiled(urlText).MatchString(text):
		return errURL
	}
	return nil
}
