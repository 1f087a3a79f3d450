package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// switchType is the flag library's name for a flag that needs no value.
const switchType = "bool"

// kind turns what is typed into the JSON that the API takes.
type kind struct {
	placeholder string
	parse       func(string) (json.RawMessage, error)
	choices     []string // For completion.
	adds        bool     // The flag may be repeated.
}

func kindOf[Value any](placeholder string, parse func(string) (Value, error)) kind {
	return kind{placeholder: placeholder, parse: func(text string) (json.RawMessage, error) {
		value, err := parse(text)
		if err != nil {
			return nil, err
		}
		return json.Marshal(value)
	}}
}

func (k kind) repeatable() kind {
	k.adds = true
	return k
}

var (
	aSwitch   = kindOf(switchType, parseBool)
	aNegation = kindOf(switchType, func(text string) (bool, error) {
		on, err := parseBool(text)
		return !on, err
	})
	aText     = kindOf("TEXT", func(text string) (string, error) { return text, nil })
	aName     = kindOf("NAME", parseName)
	aNumber   = kindOf("N", parseNumber)
	aCount    = kindOf("N", parseCount)
	aFraction = kindOf("X", func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
	aList     = kindOf("A,B", parseList).repeatable()
	aMap      = kindOf("KEY=VALUE", parseMap).repeatable()
	aPosition = kindOf("ID", parsePosition)
	// anAge is the time that long ago, in milliseconds since 1970.
	anAge = kindOf("TIME", func(text string) (int64, error) {
		age, err := notNegative(parseDuration(text, time.Millisecond))
		return max(time.Now().UnixMilli()-age, 0), err
	})
	aDate = kindOf("DATE", func(text string) (int64, error) {
		at, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return 0, errors.New("write a date like 2026-06-28T16:53:08Z")
		}
		return at.UnixMilli(), nil
	})
)

func aSize(unitBytes int64) kind {
	return kindOf("SIZE", func(text string) (int64, error) { return parseSize(text, unitBytes) })
}

func aDuration(unit time.Duration) kind {
	return kindOf("TIME", func(text string) (int64, error) { return parseDuration(text, unit) })
}

// aFiniteDuration is for where -1 has no limit to lift.
func aFiniteDuration(unit time.Duration) kind {
	return kindOf("TIME", func(text string) (int64, error) { return notNegative(parseDuration(text, unit)) })
}

func oneOf(choices ...string) kind {
	k := kindOf("NAME", func(text string) (string, error) {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return "", fmt.Errorf("it is none of %s", strings.Join(choices, ", "))
		}
		return choices[i], nil
	})
	k.choices = choices
	return k
}

// textOf gives a value as it goes into a path or a query.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func parseBool(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("it is neither true nor false")
	}
	return on, nil
}

// parseName refuses what would drop out of a path, and so aim the request at something wider.
func parseName(text string) (string, error) {
	if text == "" || text == "." || text == ".." {
		return "", fmt.Errorf("%q is not a name", text)
	}
	return text, nil
}

func parseNumber(text string) (int64, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("it is not a whole number")
	}
	return number, nil
}

func parseCount(text string) (int64, error) { return notNegative(parseNumber(text)) }

func notNegative(number int64, err error) (int64, error) {
	if err == nil && number < 0 {
		err = errors.New("it must not be negative")
	}
	return number, err
}

func parseList(text string) ([]string, error) {
	list := []string{}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			list = append(list, item)
		}
	}
	return list, nil
}

// parseMap takes a comma for part of a value unless another KEY= follows it.
func parseMap(text string) (map[string]string, error) {
	pairs, last := map[string]string{}, ""
	for item := range strings.SplitSeq(text, ",") {
		switch key, value, found := strings.Cut(item, "="); {
		case found && key != "":
			pairs[key], last = value, key
		case !found && last != "":
			pairs[last] += "," + item
		default:
			return nil, errors.New("write KEY=VALUE")
		}
	}
	return pairs, nil
}

type position struct {
	Ledger    int64  `json:"ledgerId"`
	Entry     int64  `json:"entryId"`
	Partition int32  `json:"partitionIndex"`
	Member    *int64 `json:"batchIndex,omitempty"`
	Excluded  bool   `json:"excluded,omitempty"`
}

func parsePosition(text string) (position, error) {
	switch text {
	case "earliest":
		return position{Ledger: -1, Entry: -1, Partition: -1}, nil
	case "latest":
		return position{Ledger: math.MaxInt64, Entry: math.MaxInt64, Partition: -1}, nil
	}
	ledgerText, rest, _ := strings.Cut(text, ":")
	entryText, memberText, inBatch := strings.Cut(rest, ":")
	ledger, ledgerErr := parseNumber(ledgerText)
	entry, entryErr := parseNumber(entryText)
	member, memberErr := parseNumber(memberText)
	if ledgerErr != nil || entryErr != nil || inBatch && (memberErr != nil || member < 0) {
		return position{}, errors.New("write earliest, latest, LEDGER:ENTRY or LEDGER:ENTRY:INDEX")
	}
	found := position{Ledger: ledger, Entry: entry, Partition: -1}
	if inBatch {
		found.Member = &member
	}
	return found, nil
}

func parseSize(text string, unitBytes int64) (int64, error) {
	suffixes := map[string]int64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
	return parseQuantity(text, suffixes, unitBytes, "write bytes, or a whole number and K, M, G or T", fmt.Sprint(unitBytes>>20, "M"))
}

func parseDuration(text string, unit time.Duration) (int64, error) {
	const second, day = 1000, 24 * 3600 * 1000
	suffixes := map[string]int64{"": second, "s": second, "m": 60 * second, "h": 3600 * second, "d": day, "w": 7 * day, "y": 365 * day}
	return parseQuantity(text, suffixes, unit.Milliseconds(), "write seconds, or a whole number and s, m, h, d, w or y", unit.String())
}

// parseQuantity rounds down to whole units, but never to 0, which turns most policies off. -1 lifts a limit.
func parseQuantity(text string, suffixes map[string]int64, unit int64, form, unitName string) (int64, error) {
	if text == "-1" {
		return -1, nil
	}
	suffix := strings.TrimLeft(text, "0123456789")
	count, err := strconv.ParseInt(strings.TrimSuffix(text, suffix), 10, 64)
	switch scale, known := suffixes[strings.ToLower(suffix)]; {
	case errors.Is(err, strconv.ErrRange) || known && count > math.MaxInt64/scale:
		return 0, errors.New("it is too large")
	case err != nil || !known:
		return 0, errors.New(form)
	case count > 0 && count*scale < unit:
		return 0, fmt.Errorf("it is less than %s, and would count as 0", unitName)
	default:
		return count * scale / unit, nil
	}
}
