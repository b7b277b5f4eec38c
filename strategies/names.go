package strategies

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// names spells the values of an enumeration, in order.
type names[E ~int] []string

func (n names[E]) has(value E) bool { return value >= 0 && int(value) < len(n) }

func (n names[E]) format(value E) string {
	if !n.has(value) {
		return strconv.Itoa(int(value))
	}
	return n[value]
}

func (n names[E]) parse(text []byte, into *E) error {
	i := slices.Index(n, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("must be one of %s, got %q", strings.Join(n, ", "), text)
	}
	*into = E(i)
	return nil
}

func (n names[E]) validate(v *validator, field string, value E) {
	if !n.has(value) {
		v.fail(field, fmt.Sprintf("must be one of %s, got %d", strings.Join(n, ", "), int(value)))
	}
}
