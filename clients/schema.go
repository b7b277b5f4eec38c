package clients

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/steady-http/steady"
)

// A setting is a part of steady.Options that a file can set. The settings are
// read off the type, so a new field needs no change here.
type setting struct {
	field string // in Go, such as "MaxRetries"
	key   string // as printed, such as "max_retries"
	id    string // what all spellings of the key have in common
	typ   reflect.Type

	// One of these is set.
	parse  scalarParser
	fields []setting
	item   *setting
}

var optionSettings = settingsOf(reflect.TypeFor[steady.Options]())

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func settingsOf(structType reflect.Type) []setting {
	var settings []setting
	for field := range structType.Fields() {
		isClientName := structType == reflect.TypeFor[steady.Options]() && field.Name == "Name"
		if !field.IsExported() || isClientName {
			continue
		}
		if s, ok := settingOf(field.Type); ok {
			s.field, s.id = field.Name, keyID(field.Name)
			s.key = strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_${2}"))
			settings = append(settings, s)
		}
	}
	return settings
}

// settingOf reports false for a type that holds no data: functions, interfaces and pointers.
func settingOf(t reflect.Type) (setting, bool) {
	s := setting{typ: t, parse: parserFor(t)}
	switch {
	case s.parse != nil:
		return s, true
	case t.Kind() == reflect.Struct:
		s.fields = settingsOf(t)
		return s, len(s.fields) > 0
	case t.Kind() == reflect.Slice:
		item, ok := settingOf(t.Elem())
		s.item = &item
		return s, ok
	}
	return s, false
}

var separators = strings.NewReplacer("_", "", "-", "")

// keyID makes max_retries, max-retries, maxRetries and MaxRetries one key.
func keyID(key string) string { return strings.ToLower(separators.Replace(key)) }
