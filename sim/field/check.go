package field

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"geminga/impl/assert"
)

// Ranged is a number whose fields have a range of their own, unless a tag says otherwise.
type Ranged interface{ Range() string }

// word is a string that has only some values.
type word interface{ Validate() error }

// usualRange is that of a number with no tag, so that a new field is never without one.
const usualRange = "0..1000000000"

// Check names the first number that is out of its range, or word that is not known. A range is a tag
// such as `range:"1..64"` or `range:"0s..1h"`.
func Check[T any](value T) error {
	path, err := check(reflect.ValueOf(value), "")
	if err != nil {
		return mistake(strings.TrimPrefix(path, "."), err)
	}
	return nil
}

// check builds a path only on its way back from a mistake: every run checks its plan.
func check(value reflect.Value, tag reflect.StructTag) (path string, err error) {
	switch value.Kind() {
	case reflect.Struct:
		for member, inner := range value.Fields() {
			if path, err := check(inner, member.Tag); err != nil {
				return "." + nameOf(member) + path, err
			}
		}
	case reflect.Pointer:
		if !value.IsNil() {
			return check(value.Elem(), tag)
		}
	case reflect.Slice:
		for i := range value.Len() {
			if path, err := check(value.Index(i), ""); err != nil {
				return indexed("", i) + path, err
			}
		}
	case reflect.String:
		if w, is := reflect.TypeAssert[word](value); is && !leftOut(value, tag) {
			return "", w.Validate()
		}
	default:
		if value.CanInt() && !leftOut(value, tag) {
			return "", checkRange(value, tag.Get("range"))
		}
	}
	return "", nil
}

func leftOut(value reflect.Value, tag reflect.StructTag) bool {
	return value.IsZero() && strings.Contains(string(tag), ",omit")
}

func checkRange(value reflect.Value, bounds string) error {
	if bounds == "" {
		bounds = usualRange
		if ranged, is := reflect.TypeAssert[Ranged](value); is {
			bounds = ranged.Range()
		}
	}
	least, most, _ := strings.Cut(bounds, "..")
	parse := func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
	show := func(n int64) string { return strconv.FormatInt(n, 10) }
	if strings.ContainsAny(most, "smh") {
		show = func(n int64) string { return time.Duration(n).String() }
		parse = func(text string) (int64, error) {
			d, err := time.ParseDuration(text)
			return int64(d), err
		}
	}
	low, lowErr := parse(least)
	high, highErr := parse(most)
	assert.That(lowErr == nil && highErr == nil, "a range cannot be read")
	if n := value.Int(); n < low || n > high {
		return fmt.Errorf("%s is not within %s to %s", show(n), least, most)
	}
	return nil
}

// OneOf is for the Validate method of a word.
func OneOf[Word ~string](given Word, choices ...Word) error {
	if !slices.Contains(choices, given) {
		return fmt.Errorf("%q is not one of %q", given, choices)
	}
	return nil
}
