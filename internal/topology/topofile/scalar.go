package topofile

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"pontoon/internal/topology"
)

// setKey gives one key of a topology struct the value that text spells, and
// checks it at once, so that a fault is reported on its own line.
func (r *reader) setKey(at Position, owner reflect.Value, key topology.Key, text string) {
	err := parseScalar(key.Value, text)
	if key.Name == "filter" {
		err = r.CheckFilter(text)
	}
	if err != nil {
		r.fail(at, "%s: %w", key.Name, err)
	}
	if options := owner.FieldByName("QueueOptions"); options.IsValid() {
		if err := options.Interface().(topology.QueueOptions).Validate(); err != nil {
			r.fail(at, "%w", err)
		}
	}
}

func parseScalar(into reflect.Value, text string) (err error) {
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch p := into.Addr().Interface().(type) {
	case *string:
		*p = text
	case *bool:
		*p, err = parseBool(text)
	case *int:
		*p, err = parseCount(text)
	case *float64:
		if *p, err = strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil {
			err = fmt.Errorf("%q is not a number such as 1.5", text)
		}
	case *topology.RoutingTypes:
		var more topology.RoutingTypes
		more, err = topology.ParseRoutingTypes(text)
		*p |= more
	case encoding.TextUnmarshaler:
		err = p.UnmarshalText([]byte(text))
	default:
		err = fmt.Errorf("expected keys with values, found %q", text)
	}
	return err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parseCount(text string) (int, error) {
	if text = strings.TrimSpace(text); strings.EqualFold(text, "unlimited") {
		return topology.Unlimited, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number below two billion, written with digits only", text)
	}
	return int(n), nil
}
