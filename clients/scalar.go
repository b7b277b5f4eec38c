package clients

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// A scalarParser sets a value from text. Its error does not quote the text.
type scalarParser func(text string, into reflect.Value) error

// parserFor returns nil for a type that is not written as one word.
func parserFor(t reflect.Type) scalarParser {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return parseDuration
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return parseName
	case zero.CanInt():
		return parseCount
	case zero.CanFloat():
		return parseNumber
	case t.Kind() == reflect.Bool:
		return parseSwitch
	case t.Kind() == reflect.String:
		return func(text string, into reflect.Value) error { into.SetString(text); return nil }
	}
	return nil
}

func parseDuration(text string, into reflect.Value) error {
	d, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("must be a duration with a unit, such as 250ms, 10s or 1m30s, or 0")
	}
	into.SetInt(int64(d))
	return nil
}

func parseName(text string, into reflect.Value) error {
	if err := into.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)); err != nil {
		choices, _, _ := strings.Cut(err.Error(), ", got ")
		return errors.New(choices)
	}
	return nil
}

func parseCount(text string, into reflect.Value) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		// Programs that write JSON also spell whole numbers as 3.0 and 1e+06. But
		// 1.000 is a thousand to many people.
		f, err := strconv.ParseFloat(text, 64)
		if err != nil || f != math.Trunc(f) || strings.HasSuffix(text, ".000") {
			return errors.New("must be a whole number, such as 3 or 1000")
		}
		if math.Abs(f) > 1<<53 {
			return errors.New("is too large")
		}
		n = int64(f)
	}
	if into.OverflowInt(n) {
		return errors.New("is too large")
	}
	into.SetInt(n)
	return nil
}

func parseNumber(text string, into reflect.Value) error {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return errors.New("must be a number, such as 0.5")
	}
	into.SetFloat(f)
	return nil
}

func parseSwitch(text string, into reflect.Value) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		into.SetBool(true)
	case "false", "no", "off":
		into.SetBool(false)
	default:
		return errors.New("must be true or false")
	}
	return nil
}

// expand replaces each ${NAME} with that environment variable, and $${ with ${.
// What a variable holds is never parsed or expanded again.
func (d *decoder) expand(text string) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text, nil
		}
		if out.WriteString(before); strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = rest
			continue
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed || name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && r != '_' }) {
			return "", errors.New("has a ${ that is not of the form ${NAME}; write $${ for the characters themselves")
		}
		value, set := os.LookupEnv(name)
		if !set {
			return "", fmt.Errorf("needs the environment variable %.100s, which is not set", name)
		}
		if d.expanded += len(value); d.expanded > maxExpandedSize {
			return "", errors.New("takes the file's variables to more than 4 MiB")
		}
		out.WriteString(value)
		text = after
	}
}
