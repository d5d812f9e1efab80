package config

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

const (
	day            = 24 * time.Hour
	number         = `(\d{1,20}(?:\.\d{1,20})?)`
	numberBytesMax = 100
)

var (
	sizeFactor   = regexp.MustCompile(`^` + number + `[\s\pZ]*(?:([kmgt])i?b?|b|bytes?)?$`)
	durationTerm = regexp.MustCompile(`^` + number + `[\s\pZ]*([a-z]*)[\s\pZ]*`)
	// capitalM could be months as well as minutes, and a wrong guess would delete messages.
	capitalM = regexp.MustCompile(`[\d\s\pZ]M([^A-Za-z]|$)`)

	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
	}
)

// ParseSize reads a number of bytes: 65536, 8MB, 1.5GiB, or a product such as 4*1024*1024.
// Units ignore case and are all binary, so 1KB is 1,024 bytes.
func ParseSize(text string) (int64, error) {
	bad := fmt.Errorf("%s is not a size such as 65536, 8MB or 1GiB", quote(text))
	if len(text) > numberBytesMax {
		return 0, bad
	}
	total := big.NewRat(1, 1)
	for factor := range strings.SplitSeq(plain(text), "*") {
		match := sizeFactor.FindStringSubmatch(trimSpace(factor))
		if match == nil {
			return 0, bad
		}
		unit := int64(1)
		if match[2] != "" {
			unit <<= 10 * (1 + strings.Index("kmgt", match[2]))
		} else if strings.Contains(match[1], ".") {
			return 0, bad // 65.536 is a grouped number or a missing unit
		}
		total.Mul(total, scale(match[1], unit))
	}
	return wholePart(total, text)
}

// ParseDuration reads a length of time: 200ms, 5s, 1h30m, 1.5h or 30d. Only 0 needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	return parseDuration(text, 0)
}

// parseDuration gives a number that stands alone the unit bare, unless that is 0.
func parseDuration(text string, bare time.Duration) (time.Duration, error) {
	bad := fmt.Errorf("%s is not a duration such as 200ms, 5s, 10m, 6h or 30d", quote(text))
	whole := plain(text)
	if whole == "" || len(text) > numberBytesMax || capitalM.MatchString(strings.Map(narrow, text)) {
		return 0, bad
	}
	total := new(big.Rat)
	for rest := whole; rest != ""; {
		match := durationTerm.FindStringSubmatch(rest)
		if match == nil {
			return 0, bad
		}
		unit, ok := durationUnits[match[2]]
		if match[1] == whole {
			unit, ok = bare, bare != 0 || whole == "0"
		}
		if !ok {
			return 0, bad
		}
		total.Add(total, scale(match[1], int64(unit)))
		rest = rest[len(match[0]):]
	}
	nanoseconds, err := wholePart(total, text)
	return time.Duration(nanoseconds), err
}

// scale multiplies exactly. The decimal must match the pattern number.
func scale(decimal string, unit int64) *big.Rat {
	n, _ := new(big.Rat).SetString(decimal)
	return n.Mul(n, big.NewRat(unit, 1))
}

func wholePart(r *big.Rat, text string) (int64, error) {
	n := new(big.Int).Quo(r.Num(), r.Denom())
	if !n.IsInt64() {
		return 0, fmt.Errorf("%s is too large", quote(text))
	}
	return n.Int64(), nil
}

func formatSize(n int64) string {
	for i, unit := range []string{"TiB", "GiB", "MiB", "KiB"} {
		if size := int64(1) << (40 - 10*i); n != 0 && n%size == 0 {
			return fmt.Sprintf("%d%s", n/size, unit)
		}
	}
	return fmt.Sprint(n)
}

func formatDuration(d time.Duration) string {
	if d > 7*day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	for _, unit := range []string{"h", "m", "s"} {
		if size := durationUnits[unit]; d%size == 0 {
			return fmt.Sprintf("%d%s", d/size, unit)
		}
	}
	return d.String()
}

// FormatBytes rounds a size for people to read.
func FormatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGTPE"
	for ; size >= 1024; units = units[1:] {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}
