package report

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/encoding/charmap"

	"idem.pve/internal/option"
)

// Compiled on first use, since most tasks print no URL.
var (
	urlUser = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://)([^/\s]+)@`) })
	urlKey  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)([?&][\w.-]*(?:token|sig|key|secret|pass|auth|credential)[\w.-]*=)([^&\s"']+)`)
	})
	// A whole value such as user:password@host, which may have no scheme and any character in the password.
	login = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:\w+://)?[^\s/:]+:([^/].*)@[^@\s]+$`) })
)

// Secrets are the values of a task that no output may show. The zero value hides only what is in URLs.
//
// A secret that is also an everyday word, such as root, cannot be masked wherever it occurs: that would garble
// the text and give the word away. It is masked where it stands as a value, in quotes or after an equals sign.
type Secrets struct {
	values []string // longest first, since one may hold another
	public []string // the task's other values
	table  option.Table
	shared *strings.Replacer // masks the secrets of a whole site; see ShareSecrets

	likely  []string // name=value, where only the name suggests a secret
	certain bool     // there is a secret beside those
}

// FindSecrets looks through arguments that need not be valid, and through the environment.
func FindSecrets(table option.Table, raw map[string]any, getenv func(string) string) *Secrets {
	s := &Secrets{table: table}
	s.search(&option.Option{Fields: table}, raw, false)
	for i := range table {
		if o := &table[i]; o.Env != "" && getenv != nil {
			s.search(o, getenv(o.Env), o.Secret)
		}
	}
	s.certain = len(s.values) > 0
	for _, pair := range s.likely {
		s.add(pair)
		if _, value, _ := strings.Cut(pair, "="); distinctive(value) { // AUTH=true must not mask every true
			s.add(value)
		}
	}
	slices.SortFunc(s.values, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	s.values = slices.Compact(s.values)
	return s
}

func (s *Secrets) search(o *option.Option, raw any, secret bool) {
	switch raw := raw.(type) {
	case map[string]any:
		for name, value := range raw {
			if field := o.Fields.Find(name); field != nil {
				if field.Type != nil && field.Type.Secrets != nil {
					s.likely = append(s.likely, field.Type.Secrets(field, value)...)
				}
				s.search(field, value, secret || field.Secret)
			} else { // a slot, a key of `extra`, or a misspelt name
				if o.Entry != nil && o.Entry.Type.Secrets != nil {
					s.likely = append(s.likely, o.Entry.Type.Secrets(o.Entry, value)...)
				}
				name = strings.ToLower(name)
				s.search(o, value, secret || strings.Contains(name, "passw") || strings.Contains(name, "secret"))
			}
		}
	case []any:
		for _, item := range raw {
			s.search(o, item, secret)
		}
	case json.Number:
		s.search(o, raw.String(), secret)
	case string:
		if secret {
			s.add(raw)
		} else {
			s.searchText(o, raw)
		}
	}
}

func (s *Secrets) searchText(o *option.Option, text string) {
	if o.Type != nil && o.Type.Parse == nil && len(text) <= option.MaxPacked {
		if fields := fieldsIn(o, text); fields != nil {
			s.search(o, fields, false)
			return
		}
	}
	known := len(s.values)
	if strings.Contains(text, "@") {
		s.searchLogins(text)
	}
	if strings.Contains(text, "://") {
		for _, match := range urlKey().FindAllStringSubmatch(text, -1) {
			s.addEscaped(match[2])
		}
	}
	if len(s.values) == known {
		s.public = append(s.public, text)
	}
}

// fieldsIn reads a mapping that was given as text, such as JSON or a property string.
func fieldsIn(o *option.Option, text string) any {
	switch value, _ := option.Unpack(text); value.(type) {
	case map[string]any, []any:
		return value
	}
	props, _ := o.ParseProps(text)
	fields := map[string]any{}
	for key, value := range props {
		if value != text {
			fields[key] = value
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return fields
}

func (s *Secrets) searchLogins(text string) {
	for _, match := range urlUser().FindAllStringSubmatch(text, -1) {
		if user, password, _ := strings.Cut(match[2], ":"); password != "" {
			s.addEscaped(password)
		} else if distinctive(user) { // a token in the user's place
			s.addEscaped(user)
		}
	}
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" || strings.Contains(text, "@sha256:") {
		return
	}
	if match := login().FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		s.addEscaped(match[1])
	}
}

func (s *Secrets) addEscaped(text string) {
	s.add(text)
	if plain, err := url.PathUnescape(text); err == nil {
		s.add(plain)
	}
}

func (s *Secrets) add(secret string) {
	if secret = strings.TrimSpace(secret); secret == "" || secret == option.Unknown {
		return
	}
	// A guest's config travels as one character for each byte, and the client evens out the white space in PVE's messages.
	sent, _ := charmap.ISO8859_1.NewDecoder().String(secret)
	for _, text := range slices.Compact([]string{strings.Join(strings.Fields(secret), " "), secret, sent}) {
		quoted, query := strconv.Quote(text), url.QueryEscape(text)
		inJSON, _ := json.Marshal(text) // a string always can be
		s.values = append(s.values, text, quoted[1:len(quoted)-1], string(inJSON[1:len(inJSON)-1]),
			query, strings.ReplaceAll(query, "+", "%20"), url.PathEscape(text), url.User(text).String())
	}
}

// Any reports whether a secret was found. A value that is masked only as a precaution does not count.
func (s *Secrets) Any() bool { return s.certain }

// Hide masks the secrets, and the credentials of any URL.
func (s *Secrets) Hide(text string) string {
	if s.shared != nil {
		text = s.shared.Replace(text)
	}
	for _, secret := range s.values {
		switch {
		case !strings.Contains(text, secret):
		case distinctive(secret):
			text = strings.ReplaceAll(text, secret, option.Mask)
		case len(secret) < 4 || s.everyday(secret):
			text = maskWord(text, secret, standsAsValue)
		default:
			text = maskWord(text, secret, func(string, string) bool { return true })
		}
	}
	if strings.Contains(text, "://") {
		text = urlUser().ReplaceAllString(text, "${1}"+option.Mask+"@")
		text = urlKey().ReplaceAllString(text, "${1}"+option.Mask)
	}
	return text
}

// distinctive reports whether a secret is unlikely to turn up by chance, even inside a word.
func distinctive(secret string) bool {
	return len(secret) >= 12 || len(secret) >= 8 && strings.ContainsFunc(secret, func(r rune) bool { return !unicode.IsLetter(r) })
}

// everyday reports whether a word occurs in the task's other values or in the module's own prose.
func (s *Secrets) everyday(word string) bool {
	has := func(text string) bool {
		for other := range strings.FieldsFuncSeq(text, partsWords) {
			if other == word {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(s.public, has) ||
		slices.ContainsFunc(s.table, func(o option.Option) bool { return has(o.Name) || has(o.Doc) })
}

func partsWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

func standsAsValue(before, after string) bool {
	for _, quote := range []string{`"`, `'`} {
		if strings.HasSuffix(before, quote) && strings.HasPrefix(after, quote) {
			return true
		}
	}
	return strings.HasSuffix(before, "=") || strings.HasSuffix(before, "password: ")
}

// maskWord masks word where it is no part of a longer one and the text around it satisfies where.
func maskWord(text, word string, where func(before, after string) bool) string {
	var out strings.Builder
	for at := 0; ; {
		i := strings.Index(text[at:], word)
		if i < 0 {
			return out.String() + text[at:]
		}
		before, after := text[:at+i], text[at+i+len(word):]
		out.WriteString(text[at : at+i])
		whole := (before == "" || partsWords(rune(before[len(before)-1]))) && (after == "" || partsWords(rune(after[0])))
		if whole && where(before, after) {
			out.WriteString(option.Mask)
		} else {
			out.WriteString(word)
		}
		at += i + len(word)
	}
}
