package strategies

import (
	"fmt"
	"math"
	"reflect"
	"time"
)

// An OptionError is one invalid setting. Constructors join all that they find.
type OptionError struct {
	Field   string // as in steady.Options, such as "Retry.MaxRetries"
	Problem string // such as "must not be negative, got -1"
}

func (e *OptionError) Error() string { return "steady: " + e.Field + " " + e.Problem }

type validator struct{ problems []error }

func (v *validator) fail(field, problem string) {
	v.problems = append(v.problems, &OptionError{Field: field, Problem: problem})
}

func (v *validator) require(ok bool, field, problem string) {
	if !ok {
		v.fail(field, problem)
	}
}

func (v *validator) count(field string, n int)              { notNegative(v, field, n) }
func (v *validator) size(field string, n int64)             { notNegative(v, field, n) }
func (v *validator) duration(field string, d time.Duration) { notNegative(v, field, d) }

func notNegative[N ~int | ~int64](v *validator, field string, n N) {
	if n < 0 {
		v.fail(field, fmt.Sprint("must not be negative, got ", n))
	}
}

func (v *validator) fraction(field string, f float64) {
	if math.IsNaN(f) || f < 0 || f > 1 {
		v.fail(field, fmt.Sprint("must be between 0 and 1, got ", f))
	}
}

// isNil also sees a nil pointer or function inside an interface.
func isNil[T any](value T) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer:
		return v.IsNil()
	case reflect.Func:
		return v.IsNil() && v.Type() != reflect.TypeFor[Prepare]()
	default:
		return false
	}
}
