package backup

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"idem.pve/internal/option"
)

// ageType is a length of time, decoded to seconds.
var ageType = &option.Type{Ansible: "str", Parse: parseAge}

var ageUnits = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hour": time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour, "w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour,
}

var errAge = errors.New("must be a time with a unit, such as 90m, 24h, 7d or 1d12h; the units are s, m, h, d and w")

func parseAge(_ *option.Option, raw any) (any, error) {
	seconds := 0.0
	part := regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?)\s*([A-Za-z]+)\s*`)
	for rest := strings.TrimSpace(strings.TrimPrefix(fmt.Sprint(raw), "\ufeff")); rest != ""; {
		match := part.FindStringSubmatch(rest)
		if match == nil {
			return nil, errAge
		}
		name := strings.ToLower(match[2])
		if len(name) > 2 {
			name = strings.TrimSuffix(name, "s")
		}
		switch count, _ := strconv.ParseFloat(match[1], 64); {
		case match[2] == "M":
			return nil, errors.New("has an M, which may mean minutes or months; write min, or give the days")
		case ageUnits[name] == 0:
			return nil, errAge
		default:
			seconds, rest = seconds+count*ageUnits[name].Seconds(), rest[len(match[0]):]
		}
	}
	if seconds < 1 {
		return nil, errors.New("must be at least 1s; `force: true` makes a backup on every run")
	}
	return strconv.FormatFloat(seconds, 'f', 0, 64), nil
}
