package selector

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, or a keyword in upper case
	tokenName
	tokenString
	tokenNumber
)

type token struct {
	kind tokenKind
	text string
	at   int // byte offset
}

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end"
	case tokenString:
		return fmt.Sprintf("the string '%.40s'", t.text)
	}
	return fmt.Sprintf("%.40q", t.text)
}

var (
	keywords = map[string]bool{
		"AND": true, "OR": true, "NOT": true, "BETWEEN": true, "LIKE": true, "ESCAPE": true,
		"IN": true, "IS": true, "NULL": true, "TRUE": true, "FALSE": true, "XPATH": true, "XQUERY": true,
	}
	operators = []string{"<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ","}
	// misspelt holds operators of other languages, and what to write instead.
	misspelt = [][2]string{{"==", "="}, {"!=", "<>"}, {"&&", "AND"}, {"||", "OR"}, {"!", "NOT"}, {"‘", "'"}, {"’", "'"}}
	number   = regexp.MustCompile(`^(0[xX][0-9a-fA-F]+[lL]?|\d+[lL]|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?[fFdD]?)`)
)

// advance reads the next token. After an error there is only the end.
func (p *parser) advance() {
	p.skipBlank()
	p.token = token{at: p.offset}
	rest := p.text[p.offset:]
	if rest == "" || p.err != nil {
		return
	}
	switch r, _ := utf8.DecodeRuneInString(rest); {
	case r == '\'':
		p.readQuoted(tokenString, "'")
	case r == '"':
		p.readQuoted(tokenName, `"`)
	case isNameStart(r):
		p.readWord(rest)
	case (r == '.' || '0' <= r && r <= '9') && number.MatchString(rest):
		p.take(tokenNumber, number.FindString(rest))
	default:
		p.readOperator(rest, r)
	}
}

func (p *parser) take(kind tokenKind, text string) {
	p.token.kind, p.token.text = kind, text
	p.offset += len(text)
}

func (p *parser) skipBlank() {
	for {
		rest := strings.TrimLeftFunc(p.text[p.offset:], unicode.IsSpace)
		p.offset = len(p.text) - len(rest)
		if strings.HasPrefix(rest, "--") && p.offset < p.lastLine { // on the last line it is two signs
			p.offset += strings.IndexAny(rest, "\r\n")
			continue
		}
		comment, ok := strings.CutPrefix(rest, "/*")
		if !ok {
			return
		}
		end := strings.Index(comment, "*/")
		if end < 0 {
			p.failAt(p.offset, "this comment has no closing */")
			return
		}
		p.offset += len("/*") + end + len("*/")
	}
}

// readQuoted reads up to the closing quote. A doubled quote stands for one.
func (p *parser) readQuoted(kind tokenKind, quote string) {
	start := p.offset + 1
	for end := start; ; end += 2 {
		i := strings.Index(p.text[end:], quote)
		if i < 0 {
			p.failAt(p.offset, "this %s has no closing %s", quote, quote)
			return
		}
		if end += i; !strings.HasPrefix(p.text[end+1:], quote) {
			p.token.kind, p.token.text = kind, strings.ReplaceAll(p.text[start:end], quote+quote, quote)
			p.offset = end + 1
			return
		}
	}
}

func isNameStart(r rune) bool { return unicode.IsLetter(r) || r == '_' || unicode.Is(unicode.Sc, r) }

func (p *parser) readWord(rest string) {
	word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, func(r rune) bool {
		return isNameStart(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '-' && p.hyphens
	}))]
	p.take(tokenName, word)
	if upper := strings.ToUpper(word); keywords[upper] && len(upper) == len(word) {
		p.token.kind, p.token.text = tokenSymbol, upper
	}
}

func (p *parser) readOperator(rest string, first rune) {
	for _, m := range misspelt {
		if strings.HasPrefix(rest, m[0]) {
			p.failAt(p.offset, "write %s instead of %s", m[1], m[0])
			return
		}
	}
	for _, operator := range operators {
		if strings.HasPrefix(rest, operator) {
			p.take(tokenSymbol, operator)
			return
		}
	}
	p.failAt(p.offset, "unexpected %q; a property name that holds it needs double quotes", first)
}
