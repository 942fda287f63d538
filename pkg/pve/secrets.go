package pve

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const (
	mask = "********"
	// Masking a letter or two everywhere would garble the text and give the secret away.
	minSecretLength = 4
	maxTextLength   = 4096
)

var (
	urlCredentials = lazyRegexp(`://[^/\s]*@`)
	urlQuery       = lazyRegexp(`(://[^\s?]+\?)[^\s'"]+`)
)

// secrets are the values to hide where the server's words are passed on, since it may quote what it was sent.
type secrets struct {
	lock   sync.Mutex
	values map[string]struct{}
}

func (s *secrets) add(values ...string) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.values == nil {
		s.values = map[string]struct{}{}
	}
	for _, value := range values {
		if len(strings.TrimSpace(value)) >= minSecretLength {
			for _, form := range []string{value, tidy(value), url.QueryEscape(value)} {
				s.values[form] = struct{}{}
			}
		}
	}
}

func (s *secrets) addParams(params Params) {
	for key, value := range params {
		if strings.HasSuffix(key, "password") || key == "tfa-challenge" {
			s.add(value)
		}
	}
}

// hide masks the known secrets and those parts of any URL that may be one. It shortens a long text last,
// so that no secret is cut in two and missed.
func (s *secrets) hide(text string) string {
	s.lock.Lock()
	values := slices.Collect(maps.Keys(s.values))
	s.lock.Unlock()
	// One secret may hold another.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range values {
		text = strings.ReplaceAll(text, value, mask)
	}
	if strings.Contains(text, "://") {
		text = urlQuery().ReplaceAllString(urlCredentials().ReplaceAllString(text, "://"+mask+"@"), "${1}"+mask)
	}
	if len(text) > maxTextLength {
		text = strings.ToValidUTF8(text[:maxTextLength], "") + "..."
	}
	return text
}
