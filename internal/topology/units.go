package topology

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time that is written with its unit, as in "2s".
type Duration time.Duration

// Size is a number of bytes, or Unlimited, written with its unit, as in "10GiB".
type Size int64

type unit struct {
	name  string
	worth int64
}

// Largest first: a value is written in the largest unit that divides it.
var (
	durationUnits = []unit{
		{"d", int64(24 * time.Hour)}, {"h", int64(time.Hour)}, {"m", int64(time.Minute)},
		{"s", int64(time.Second)}, {"ms", int64(time.Millisecond)}, {"us", int64(time.Microsecond)}, {"ns", 1},
	}
	sizeUnits = []unit{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}}
)

// unitSpellings gives the usual name of each other way to write a unit. Like
// Artemis and Classic, it takes KB, MB and GB as powers of 1024.
var unitSpellings = map[string]string{
	"day": "d", "days": "d", "hr": "h", "hour": "h", "hours": "h",
	"min": "m", "mins": "m", "minute": "m", "minutes": "m",
	"sec": "s", "secs": "s", "second": "s", "seconds": "s",
	"millis": "ms", "millisecond": "ms", "milliseconds": "ms",
	"byte": "b", "bytes": "b", "kb": "kib", "mb": "mib", "gb": "gib", "tb": "tib",
	"ki": "kib", "mi": "mib", "gi": "gib", "ti": "tib",
}

var quantity = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?)\p{Zs}*([a-z]*)\p{Zs}*`)

// cutQuantity reads one number and its unit from the start of lower-case text.
func cutQuantity(text string) (number *big.Rat, unitName, rest string, ok bool) {
	m := quantity.FindStringSubmatch(text)
	if m == nil {
		return nil, "", "", false
	}
	number, ok = new(big.Rat).SetString(m[1])
	if usual, known := unitSpellings[m[2]]; known {
		m[2] = usual
	}
	return number, m[2], text[len(m[0]):], ok
}

// scale returns number in the smallest of units, if the unit exists and it fits.
func scale(number *big.Rat, unitName string, units []unit) (int64, bool) {
	for _, u := range units {
		if strings.EqualFold(u.name, unitName) {
			product := new(big.Rat).Mul(number, big.NewRat(u.worth, 1))
			whole := new(big.Int).Quo(product.Num(), product.Denom())
			return whole.Int64(), whole.IsInt64()
		}
	}
	return 0, false
}

func formatQuantity(n int64, units []unit) string {
	i := 0
	for n%units[i].worth != 0 {
		i++
	}
	return strconv.FormatInt(n/units[i].worth, 10) + units[i].name
}

func (d *Duration) or(fallback time.Duration) time.Duration {
	return time.Duration(Or(d, Duration(fallback)))
}

func (d Duration) String() string {
	if d == 0 {
		return "0s"
	}
	return formatQuantity(int64(d), durationUnits)
}

// MarshalText returns the duration with its unit.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads forms such as "500ms", "1.5 s" and "1h30m". Only zero may
// go without a unit.
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.TrimSpace(string(text)))
	if rest == "0" {
		rest = "0s"
	}
	var total int64
	for {
		number, unitName, after, ok := cutQuantity(rest)
		var part int64
		if ok {
			part, ok = scale(number, unitName, durationUnits)
		}
		if !ok || part > math.MaxInt64-total {
			return fmt.Errorf("%q is not a duration; write a number and a unit (ms, s, m, h or d), as in 2s", text)
		}
		total += part
		if rest = after; rest == "" {
			*d = Duration(total)
			return nil
		}
	}
}

func (s Size) String() string {
	switch s {
	case Unlimited:
		return "unlimited"
	case 0:
		return "0B"
	}
	return formatQuantity(int64(s), sizeUnits)
}

// MarshalText returns the size with its unit.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads forms such as "10MB", "10 MiB", "1.5g", "4096" (bytes),
// "unlimited" and "-1". Every unit is a power of 1024.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(strings.TrimSpace(string(text)))
	if lower == "unlimited" || lower == "-1" {
		*s = Unlimited
		return nil
	}
	if number, unitName, rest, ok := cutQuantity(lower); ok && rest == "" {
		switch unitName {
		case "":
			unitName = "b"
		case "k", "m", "g", "t":
			unitName += "ib"
		}
		if n, ok := scale(number, unitName, sizeUnits); ok && (unitName != "b" || number.IsInt()) {
			*s = Size(n)
			return nil
		}
	}
	return fmt.Errorf("%q is not a size; write a number and a unit (B, KiB, MiB, GiB or TiB), as in 10MiB, or unlimited", text)
}
