// Package jsonl turns JSON objects into rows: those of JSON Lines files, or single ones, such as
// the messages of a stream.
//
// A [Sampler] finds the columns that suit some objects, and a [Builder] collects objects as
// records. Neither changes a value silently: what no column type holds is kept as JSON text, and
// a later object that does not fit is an error.
package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/internal/columnar/layout"
)

// jsonExtension is Arrow's name for text that is JSON.
const jsonExtension = "arrow.json"

var jsonText = arrow.NewMetadata([]string{layout.ExtensionNameKey, layout.ExtensionDataKey}, []string{jsonExtension, ""})

var notANumber = regexp.MustCompile(`^-?(NaN|Infinity)`) // as Python writes them

// A parser reads one object at a time. What it returns is valid until its next call.
type parser struct {
	jsontext.Decoder
	input    bytes.Buffer // which the library reads in place
	unquoted []byte
}

// parse has members read the members of an object, which must be all that there is.
func (p *parser) parse(object []byte, members func() error) error {
	p.input = *bytes.NewBuffer(object)
	p.Reset(&p.input)
	if p.PeekKind() != '{' {
		return fmt.Errorf("%.40q is not a JSON object", bytes.TrimSpace(object))
	}
	err := members()
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON object is cut off, or goes on over several lines, which 'jq -c' joins")
	case errors.As(err, &syntax) && notANumber.Match(object[syntax.ByteOffset:]):
		return fmt.Errorf("JSON has no NaN or Infinity, as at byte %d; write null or a string", syntax.ByteOffset+1)
	case errors.As(err, &syntax):
		return fmt.Errorf("not valid JSON, at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	case err == nil && len(bytes.TrimSpace(object[p.InputOffset():])) > 0:
		return errors.New("more follows the JSON object; 'jq -c' puts each on a line of its own")
	default:
		return err
	}
}

// elements calls each for every item of the array that comes next, or every member of the object.
func (p *parser) elements(each func() error) error {
	_, err := p.ReadToken()
	for err == nil && p.PeekKind() != ']' && p.PeekKind() != '}' {
		err = each()
	}
	if err == nil {
		_, err = p.ReadToken()
	}
	return err
}

// members is elements for an object. each is given a key, and reads its value.
func (p *parser) members(each func(key []byte) error) error {
	return p.elements(func() error {
		key, err := p.scalar()
		if err != nil {
			return err
		}
		return each(key)
	})
}

// scalar returns the content of the string that comes next, or any other value as it is written.
func (p *parser) scalar() ([]byte, error) {
	value, err := p.ReadValue()
	if err != nil || value.Kind() != '"' {
		return value, err
	}
	p.unquoted, err = jsontext.AppendUnquote(p.unquoted[:0], value)
	return p.unquoted, err
}
