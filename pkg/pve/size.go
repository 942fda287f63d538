package pve

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Size is a number of bytes.
type Size int64

// The units of a [Size]. PVE has no decimal ones.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var (
	sizeSyntax = lazyRegexp(`^(\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})\s*(?:([KMGT])(?:I?B|I)?|(B))?$`)
	sizeUnits  = map[string]Size{"B": 1, "K": KiB, "M": MiB, "G": GiB, "T": TiB}
)

// ParseSize reads sizes such as 20G, 20GB, 20GiB, 20g, "20 G" and 0.5T, all binary.
// A number without a unit counts in bare (1 for bytes). Fractions of a byte round up.
func ParseSize(s string, bare Size) (Size, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	match := sizeSyntax().FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; %s", s, sizeRemedy(text))
	}
	unit, ok := sizeUnits[match[2]+match[3]]
	if !ok {
		unit = bare
	}
	// A float64 would be off by some bytes for large sizes.
	exact, _ := new(big.Rat).SetString(match[1])
	exact.Mul(exact, big.NewRat(int64(unit), 1))
	bytes := new(big.Int).Quo(exact.Num(), exact.Denom())
	if !exact.IsInt() {
		bytes.Add(bytes, big.NewInt(1))
	}
	if !bytes.IsInt64() {
		return 0, fmt.Errorf("the size %q is too large; check its unit", s)
	}
	return Size(bytes.Int64()), nil
}

func sizeRemedy(text string) string {
	switch {
	case strings.HasPrefix(text, "+"):
		return "an increase would be added again on every run, so give the total size, such as 20G"
	case strings.HasPrefix(text, "-"):
		return "it cannot be negative, so give the total size, such as 20G"
	case strings.Contains(text, ","):
		return "write it without a comma, such as 1.5G or 1500M"
	default:
		return "write a number and one of K, M, G or T, such as 20G"
	}
}

// String uses the largest exact unit, as PVE does: 1536M, 32G, or bare bytes.
func (s Size) String() string {
	for _, name := range []string{"T", "G", "M", "K"} {
		if unit := sizeUnits[name]; s != 0 && s%unit == 0 {
			return strconv.FormatInt(int64(s/unit), 10) + name
		}
	}
	return strconv.FormatInt(int64(s), 10)
}
