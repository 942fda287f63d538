package qemu

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSHA256Crypt(t *testing.T) {
	for password, hash := range map[string]string{
		"Hello world!":              "$5$saltstring$5B8vYYiY.CVt1RlTTf8KbXBH3hsxY/GNooZaBBGWEc5", // from OpenSSL
		"example":                   "$5$m9jmSbbH$Q71UBo9Txc0Ecw7nNCq4zXR4urstOzrOLpZd3U/C/v7",   // from PVE
		strings.Repeat("Grüße ", 9): "$5$abcdefgh$A0TPl34rrVhEvdBo2mGuH6bOdzPg6v4ZCWOR9RbbzV/",   // from OpenSSL
	} {
		assert.Equal(t, hash, sha256Crypt(password, strings.Split(hash, "$")[2]))
	}
}

func TestOnlyKnownHashesAreKept(t *testing.T) {
	assert.Equal(t, "$6$salt$hash", hashPassword("$6$salt$hash"))
	assert.Regexp(t, `^\$5\$\w{8}\$.{43}$`, hashPassword("$y$j9T$salt$hash"))
	first := hashPassword("example")
	assert.NotEqual(t, first, hashPassword("example"))
}
