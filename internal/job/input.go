package job

import (
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on input, far above real use.
const (
	MaxBytes  = 16 << 20 // of an arguments file or a spec file
	MaxDepth  = 64       // of nested lists and mappings
	MaxValues = 10_000   // in one task
)

// Errors for input beyond the limits.
var (
	ErrTooDeep = fmt.Errorf("lists and mappings are nested more than %d deep, which is the limit", MaxDepth)
	ErrTooMany = fmt.Errorf("the task holds more than %d values, which is the limit; give large content as a file", MaxValues)
	errTooBig  = fmt.Errorf("is larger than %d MiB, which is the limit; give large content as a file of its own", MaxBytes>>20)
)

// ReadText reads input in UTF-8, or with a byte order mark in UTF-16. Its errors follow the input's name.
func ReadText(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case len(text) > MaxBytes:
		return nil, errTooBig
	case !utf8.Valid(text):
		return nil, errors.New("is not UTF-8 text; save it as UTF-8")
	}
	return text, nil
}

func checkShape(raw map[string]any) error {
	values := 0
	var visit func(value any, depth int) error
	visit = func(value any, depth int) error {
		if values++; values > MaxValues {
			return ErrTooMany
		}
		if depth > MaxDepth {
			return ErrTooDeep
		}
		items, _ := value.([]any)
		if fields, ok := value.(map[string]any); ok {
			for _, field := range fields {
				items = append(items, field)
			}
		}
		for _, item := range items {
			if err := visit(item, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return visit(raw, 0)
}
