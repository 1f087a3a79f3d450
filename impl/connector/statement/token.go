package statement

import "strings"

type tokenKind uint8

const (
	end        tokenKind = iota
	word                 // A keyword, a number or a bare name.
	backquoted           // A name.
	quoted               // A string. In double quotes it is a name under ANSI_QUOTES.
	symbol
)

type token struct {
	kind tokenKind
	text string // Without quotes or escapes.
	// escaped means that a backslash was read as an escape, which under NO_BACKSLASH_ESCAPES it is not.
	escaped bool
}

// tokens is what is left of a statement.
type tokens []token

func tokenize(sql string) (all tokens) {
	for inCode := false; sql != ""; {
		switch c := sql[0]; {
		case c <= ' ':
			sql = sql[1:]
		case c == '#' || strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
		case strings.HasPrefix(sql, "/*!") || strings.HasPrefix(sql, "/*M!"): // The server runs what these hold.
			_, sql, _ = strings.Cut(sql, "!")
			sql, inCode = strings.TrimLeft(sql, "0123456789"), true
		case strings.HasPrefix(sql, "/*T!["):
			_, sql, _ = strings.Cut(sql, "]")
			inCode = true
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case inCode && strings.HasPrefix(sql, "*/"):
			sql, inCode = sql[2:], false
		case c == '`' || c == '\'' || c == '"':
			var t token
			t, sql = cutQuoted(sql)
			all = append(all, t)
		case isWordByte(c):
			length := 1
			for length < len(sql) && isWordByte(sql[length]) {
				length++
			}
			all, sql = append(all, token{kind: word, text: sql[:length]}), sql[length:]
		case c == ';':
			sql = sql[1:]
		default:
			all, sql = append(all, token{kind: symbol, text: sql[:1]}), sql[1:]
		}
	}
	return all
}

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c >= 0x80
}

func cutQuoted(sql string) (token, string) {
	quote, t := sql[0], token{kind: quoted}
	if quote == '`' {
		t.kind = backquoted
	}
	var text []byte
	for i := 1; i < len(sql); i++ {
		switch c, more := sql[i], i+1 < len(sql); {
		case c == '\\' && more && t.kind == quoted:
			i, t.escaped = i+1, true
			if control := strings.IndexByte("0bnrtZ", sql[i]); control >= 0 {
				text = append(text, "\x00\b\n\r\t\x1a"[control])
			} else {
				text = append(text, sql[i])
			}
		case c != quote:
			text = append(text, c)
		case more && sql[i+1] == quote:
			i, text = i+1, append(text, c)
		default:
			t.text = string(text)
			return t, sql[i+1:]
		}
	}
	return token{kind: symbol, text: sql[:1]}, ""
}

func (t token) is(text string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.text, text)
}

func (ts *tokens) peek() token {
	if len(*ts) == 0 {
		return token{}
	}
	return (*ts)[0]
}

func (ts *tokens) next() token {
	t := ts.peek()
	*ts = (*ts)[min(1, len(*ts)):]
	return t
}

// take consumes the first of the phrases that comes next, if any does.
func (ts *tokens) take(phrases ...string) bool {
	for _, phrase := range phrases {
		rest, matched := *ts, true
		for part := range strings.SplitSeq(phrase, " ") {
			matched = matched && rest.next().is(part)
		}
		if matched {
			*ts = rest
			return true
		}
	}
	return false
}

func (ts tokens) starts(phrases ...string) bool { return ts.take(phrases...) }

// skipPast consumes all up to and including the first of any of the phrases.
func (ts *tokens) skipPast(phrases ...string) bool {
	for len(*ts) > 0 {
		if ts.take(phrases...) {
			return true
		}
		ts.next()
	}
	return false
}

func (ts tokens) contains(phrases ...string) bool { return ts.skipPast(phrases...) }

func (ts *tokens) name() (string, bool) {
	if kind := ts.peek().kind; kind == end || kind == symbol {
		return "", false
	}
	return ts.next().text, true
}

// clauses splits at the commas that are outside all parentheses.
func (ts tokens) clauses() (all []tokens) {
	depth, start := 0, 0
	for i, t := range ts {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case t.is(",") && depth == 0:
			all, start = append(all, ts[start:i]), i+1
		}
	}
	return append(all, ts[start:])
}

// QuoteName makes an identifier of any text.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// quoteText makes a literal, for the places in DDL that take no bound value. It needs a session in
// utf8mb4 and without NO_BACKSLASH_ESCAPES.
func quoteText(text string) string {
	return "'" + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "'", "''") + "'"
}
