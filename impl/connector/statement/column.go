package statement

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Column is a column that a statement adds.
type Column struct {
	Name string
	// Definition is the type and attributes, written so that they are safe to run.
	Definition string
	First      bool
	After      string
}

// Type is a column's type.
type Type struct {
	Name      string   // In lower case.
	Arguments []string // Lengths, or the labels of an ENUM or a SET.
	Modifiers []string // UNSIGNED, COLLATE and the like, safe to run.
}

const typeNames = " bit tinyint smallint mediumint int integer bigint bool boolean decimal dec numeric fixed float double real" +
	" date time datetime timestamp year char varchar nchar nvarchar binary varbinary tinytext text mediumtext longtext" +
	" tinyblob blob mediumblob longblob enum set json uuid inet4 inet6 geometry point linestring polygon multipoint" +
	" multilinestring multipolygon geometrycollection geomcollection "

// ParseType reads a type, with any collation.
func ParseType(text string) (Type, error) {
	ts := tokenize(text)
	t, understood := takeType(&ts)
	if !understood || len(ts) > 0 {
		return Type{}, fmt.Errorf("the type %q is not supported", text)
	}
	return t, nil
}

// HasLabels reports whether the arguments are labels.
func (t Type) HasLabels() bool { return t.Name == "enum" || t.Name == "set" }

// String is safe to run.
func (t Type) String() string {
	text, arguments := t.Name, slices.Clone(t.Arguments)
	if t.HasLabels() {
		for i, label := range arguments {
			arguments[i] = quoteText(label)
		}
	}
	if len(arguments) > 0 {
		text += "(" + strings.Join(arguments, ",") + ")"
	}
	return strings.Join(append([]string{text}, t.Modifiers...), " ")
}

func takeType(ts *tokens) (t Type, understood bool) {
	first := ts.next()
	if t.Name = strings.ToLower(first.text); first.kind != word || !strings.Contains(typeNames, " "+t.Name+" ") {
		return t, false
	}
	ts.take("PRECISION")
	for more := ts.take("("); more; more = !ts.take(")") {
		if len(t.Arguments) > 0 && !ts.take(",") {
			return t, false
		}
		argument := ts.next()
		if t.HasLabels() && argument.kind != quoted || !t.HasLabels() && !isNumber(argument.text) {
			return t, false
		}
		t.Arguments = append(t.Arguments, argument.text)
	}
	for {
		modifier, taken := takeModifier(ts)
		if !taken {
			return t, true
		}
		t.Modifiers = append(t.Modifiers, modifier)
	}
}

func takeModifier(ts *tokens) (string, bool) {
	for _, flag := range []string{"unsigned", "signed", "zerofill", "binary"} {
		if ts.take(flag) {
			return flag, true
		}
	}
	for _, setting := range []string{"character set", "charset", "collate"} {
		if rest := *ts; rest.take(setting) {
			if name, _ := rest.name(); consistsOf(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") {
				*ts = rest
				return setting + " " + name, true
			}
		}
	}
	return "", false
}

func consistsOf(text, characters string) bool {
	return text != "" && strings.Trim(text, characters) == ""
}

func isNumber(text string) bool { return consistsOf(text, "0123456789") }

func parseColumn(ts tokens) (Column, error) {
	name, _ := ts.name()
	column, err := parseDefinition(ts)
	if column.Name = name; err != nil {
		return column, fmt.Errorf("the new column %q %w", name, err)
	}
	return column, nil
}

func parseDefinition(ts tokens) (column Column, err error) {
	if comment := slices.IndexFunc(ts, func(t token) bool { return t.is("COMMENT") }); comment > 0 && comment+1 < len(ts) && ts[comment+1].kind == quoted {
		ts = slices.Concat(ts[:comment], ts[comment+2:])
	}
	if slices.ContainsFunc(ts, func(t token) bool { return t.escaped }) {
		return column, errors.New("has a backslash, whose meaning depends on the session")
	}
	t, understood := takeType(&ts)
	if !understood {
		return column, errors.New("has a type that is not supported")
	}
	nullability, value := "", ""
	for len(ts) > 0 {
		if modifier, taken := takeModifier(&ts); taken {
			t.Modifiers = append(t.Modifiers, modifier)
			continue
		}
		switch {
		case ts.take("NOT NULL"):
			nullability = " NOT NULL"
		case ts.take("NULL"):
			nullability = " NULL"
		case ts.take("DEFAULT"):
			if value, understood = takeConstant(&ts); !understood {
				return column, errors.New("has a default that is not a constant, so its values in the existing rows are not known")
			}
			value = " DEFAULT " + value
		case ts.take("FIRST"):
			column.First = true
		case ts.take("AFTER"):
			column.After, _ = ts.name()
		case ts.take("ON UPDATE CURRENT_TIMESTAMP", "ON UPDATE NOW"): // Each update brings the value.
			if ts.take("(") {
				ts.skipPast(")")
			}
		case ts.take("UNIQUE KEY", "UNIQUE", "VISIBLE", "INVISIBLE"):
		default:
			return column, fmt.Errorf("has %q in its definition, so its values in the existing rows are not known", ts.peek().text)
		}
	}
	if t.Name == "timestamp" {
		if value != " DEFAULT NULL" && (value != "" || nullability != " NULL") {
			return column, errors.New("is a TIMESTAMP that does not start as NULL, so its values depend on the session")
		}
		nullability = " NULL"
	}
	column.Definition = t.String() + nullability + value
	return column, nil
}

func takeConstant(ts *tokens) (string, bool) {
	if ts.take("(") { // MySQL demands these around the default of a TEXT.
		constant, understood := takeBareConstant(ts)
		return "(" + constant + ")", understood && ts.take(")")
	}
	return takeBareConstant(ts)
}

func takeBareConstant(ts *tokens) (string, bool) {
	ts.take("_utf8mb4", "_utf8mb3", "_utf8", "N")
	switch first := ts.peek(); {
	case ts.take("NULL", "TRUE", "FALSE"):
		return strings.ToUpper(first.text), true
	case first.kind == quoted:
		return quoteText(ts.next().text), true
	case ts.take("b", "x"):
		digits := ts.next()
		return first.text + "'" + digits.text + "'", digits.kind == quoted && (digits.text == "" || consistsOf(digits.text, hexDigits))
	case first.kind == word && strings.HasPrefix(first.text, "0x"):
		return ts.next().text, consistsOf(first.text[2:], hexDigits)
	}
	number := ""
	if ts.starts("-", "+") {
		number = ts.next().text
	}
	digits := func() {
		if next := ts.peek(); next.kind == word && isNumber(next.text) {
			number += ts.next().text
		}
	}
	if digits(); ts.take(".") {
		number += "."
		digits()
	}
	return number, strings.ContainsAny(number, "0123456789")
}

const hexDigits = "0123456789abcdefABCDEF"
