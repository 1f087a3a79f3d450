package rest

import (
	"reflect"
	"unicode/utf8"
)

const (
	valueBytes  = 24 // About what a field takes besides its text: its name and a number.
	escapeBytes = 6  // As in \u003c.
)

// weigh estimates the bytes of a body as JSON, without the memory that encoding it would take.
func weigh[Body any](body Body) int { return weighValue(reflect.ValueOf(body)) }

func weighValue(v reflect.Value) int {
	bytes := valueBytes
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return weighValue(v.Elem())
	case reflect.String:
		bytes += weighText(v.String())
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return bytes + v.Len()
		}
		for i := range v.Len() {
			bytes += weighValue(v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			bytes += weighValue(key) + weighValue(value)
		}
	case reflect.Struct:
		bytes = 0 // So a change, which has an empty result for each partition, never needs room.
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				bytes += weighValue(value)
			}
		}
	default:
	}
	return bytes
}

func weighText(text string) int {
	bytes := len(text)
	for _, r := range text {
		if r < ' ' || r == '<' || r == '>' || r == '&' || r == utf8.RuneError {
			bytes += escapeBytes - 1
		}
	}
	return bytes
}
