package selector

import (
	"cmp"
	"math"
	"strconv"
)

type kind uint8

const (
	kindNull kind = iota // also unknown, the third truth value; in the parser, any kind
	kindBool
	kindInt
	kindFloat
	kindString
	kindOther // present, but equal to nothing: a binary or a list, say
)

func (k kind) numeric() bool { return k == kindInt || k == kindFloat }

func (k kind) String() string {
	return [...]string{"null", "a condition", "a number", "a number", "a string", "another type"}[k]
}

type value struct {
	kind  kind
	truth bool
	int   int64
	float float64
	text  string
}

func boolValue(b bool) value     { return value{kind: kindBool, truth: b} }
func intValue(n int64) value     { return value{kind: kindInt, int: n} }
func floatValue(f float64) value { return value{kind: kindFloat, float: f} }
func stringValue(s string) value { return value{kind: kindString, text: s} }

func (v value) is(truth bool) bool { return v.kind == kindBool && v.truth == truth }

func (v value) asFloat() float64 {
	if v.kind == kindInt {
		return float64(v.int)
	}
	return v.float
}

// convertedTo reads a string as the given kind, if it can.
func (v value) convertedTo(k kind) value {
	switch {
	case v.kind != kindString:
	case k == kindBool:
		if b, err := strconv.ParseBool(v.text); err == nil {
			return boolValue(b)
		}
	case k.numeric():
		if n, err := strconv.ParseInt(v.text, 10, 64); err == nil {
			return intValue(n)
		}
		if f, err := strconv.ParseFloat(v.text, 64); err == nil {
			return floatValue(f)
		}
	}
	return v
}

// compare applies a comparison. With a null it is unknown, and between unlike
// types it is false.
func compare(op operator, a, b value, converts bool) value {
	if converts {
		a, b = a.convertedTo(b.kind), b.convertedTo(a.kind)
	}
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return value{}
	case a.kind == kindInt && b.kind == kindInt:
		return boolValue(holds(op, a.int, b.int))
	case a.kind.numeric() && b.kind.numeric():
		return boolValue(holds(op, a.asFloat(), b.asFloat()))
	case a.kind == kindString && b.kind == kindString:
		return boolValue(holds(op, a.text, b.text))
	}
	return boolValue(a.kind == kindBool && b.kind == kindBool && holds(op, a.String(), b.String())) // "false" < "true"
}

func (v value) String() string {
	switch v.kind {
	case kindBool:
		return strconv.FormatBool(v.truth)
	case kindInt:
		return strconv.FormatInt(v.int, 10)
	case kindFloat:
		if v.float == math.Trunc(v.float) {
			return strconv.FormatFloat(v.float, 'f', 1, 64)
		}
		return strconv.FormatFloat(v.float, 'f', -1, 64)
	}
	return v.text
}

// join is "+" after a string, as in Java.
func join(a, b value) value {
	tail := b.String()
	if b.kind == kindNull || b.kind == kindOther || len(a.text)+len(tail) > maxJoinedBytes {
		return value{}
	}
	return stringValue(a.text + tail)
}

func holds[T cmp.Ordered](op operator, a, b T) bool {
	switch op {
	case opLess:
		return a < b
	case opAtMost:
		return a <= b
	case opGreater:
		return a > b
	case opAtLeast:
		return a >= b
	}
	return a == b
}

// calculate applies an arithmetic operator. As in Artemis, division is never
// rounded to an integer.
func calculate(op operator, a, b value, converts bool) value {
	if op == opAdd && a.kind == kindString {
		return join(a, b)
	}
	if converts {
		a, b = a.convertedTo(kindInt), b.convertedTo(kindInt)
	}
	integers := a.kind == kindInt && b.kind == kindInt
	switch {
	case !a.kind.numeric() || !b.kind.numeric():
		return value{}
	case op == opDivide:
		return floatValue(a.asFloat() / b.asFloat())
	case op == opRemainder && integers && b.int != 0:
		return intValue(a.int % b.int)
	case op == opRemainder:
		return floatValue(math.Mod(a.asFloat(), b.asFloat()))
	case integers:
		return intValue(combine(op, a.int, b.int))
	}
	return floatValue(combine(op, a.asFloat(), b.asFloat()))
}

func combine[T int64 | float64](op operator, a, b T) T {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	}
	return a * b
}

// junction is AND (decisive false) or OR (decisive true) in three-valued logic.
func junction(decisive bool, a, b value) value {
	switch {
	case a.is(decisive) || b.is(decisive):
		return boolValue(decisive)
	case a.kind == kindBool && b.kind == kindBool:
		return a
	}
	return value{}
}
