package pve

import (
	"regexp"
	"strconv"
	"sync"
)

// PVE tells why a download or an upload failed only in free text. The patterns are compiled on first use.
var (
	foundChecksum = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`checksum miss?match: got '([0-9a-fA-F]+)'`) })
	fileExists    = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`refusing to override existing file|checksum miss?match: .*, aborting`)
	})
	urlStatus = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`invalid server response: '(\d{3})`) })
)

func firstGroup(pattern func() *regexp.Regexp, err error) string {
	if err != nil {
		if match := pattern().FindStringSubmatch(err.Error()); match != nil {
			return match[1]
		}
	}
	return ""
}

// FoundChecksum returns the hex digits that PVE computed, if err says that a file has another checksum
// than the request gave. Otherwise it returns "".
func FoundChecksum(err error) string { return firstGroup(foundChecksum, err) }

// FileExists reports whether a download failed because the storage has a file of that name. PVE never downloads over one.
func FileExists(err error) bool { return err != nil && fileExists().MatchString(err.Error()) }

// URLStatus returns the HTTP status with which a web server refused the node's query-url-metadata, or 0.
func URLStatus(err error) int {
	status, _ := strconv.Atoi(firstGroup(urlStatus, err))
	return status
}
