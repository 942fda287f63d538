package qemu

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"regexp"
)

const cryptAlphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

// Other hashes, such as yescrypt, are taken for plain text and hashed again.
var passwordHash = regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`)

// hashPassword hashes with a fresh salt, so the same password never gives the same config twice.
func hashPassword(password string) string {
	if passwordHash.MatchString(password) {
		return password
	}
	return sha256Crypt(password, rand.Text()[:8])
}

// sha256Crypt is crypt(3) with the $5$ method and its default 5000 rounds.
func sha256Crypt(password, salt string) string {
	key, pepper := []byte(password), []byte(salt)
	sum := func(parts ...[]byte) []byte {
		digest := sha256.Sum256(bytes.Join(parts, nil))
		return digest[:]
	}
	stretch := func(digest []byte, n int) []byte { return bytes.Repeat(digest, n/len(digest)+1)[:n] }

	alternate := sum(key, pepper, key)
	parts := [][]byte{key, pepper, stretch(alternate, len(key))}
	for n := len(key); n > 0; n >>= 1 {
		if n&1 == 1 {
			parts = append(parts, alternate)
		} else {
			parts = append(parts, key)
		}
	}
	digest := sum(parts...)
	key = stretch(sum(bytes.Repeat(key, len(key))), len(key))
	pepper = stretch(sum(bytes.Repeat(pepper, 16+int(digest[0]))), len(pepper))

	for round := range 5000 {
		first, last := digest, key
		if round%2 == 1 {
			first, last = key, digest
		}
		parts = append(parts[:0], first)
		if round%3 != 0 {
			parts = append(parts, pepper)
		}
		if round%7 != 0 {
			parts = append(parts, key)
		}
		digest = sum(append(parts, last)...)
	}

	out := []byte("$5$" + salt + "$")
	encode := func(high, middle, low byte, chars int) {
		bits := int(high)<<16 | int(middle)<<8 | int(low)
		for range chars {
			out = append(out, cryptAlphabet[bits&63])
			bits >>= 6
		}
	}
	for i := range 10 {
		at := i * 21 % 30
		encode(digest[at], digest[(at+10)%30], digest[(at+20)%30], 4)
	}
	encode(0, digest[31], digest[30], 3)
	return string(out)
}
