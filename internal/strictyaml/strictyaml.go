// Package strictyaml reads YAML or JSON as people save it, and refuses what it does not understand.
//
// Byte order marks, UTF-16, CRLF, comments, empty documents and the letter case of field names make
// no difference. An unknown or repeated field, or a value of the wrong type, is an error with its path.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// MaxBytes is the size of the largest input.
const MaxBytes = 1 << 20

// ReadFile reads at most one byte more than Unmarshal takes, so that no file is too large to refuse.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// Unmarshal decodes the one document in data into the struct that into points to, by its json
// tags. It reports whether there was a document.
func Unmarshal(data []byte, into any) (bool, error) {
	documents, err := Split(data)
	switch {
	case err != nil || len(documents) == 0:
		return false, err
	case len(documents) > 1:
		return false, fmt.Errorf("there are %d documents; keep one", len(documents))
	}
	return true, documents[0].Into(into)
}

// Document is a parsed document whose type is not yet known.
type Document struct{ value any }

// Split parses the documents of data that are not empty.
func Split(data []byte) ([]Document, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", MaxBytes>>10)
	}
	var documents []Document
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, explain(err, data)
		}
		if value != nil {
			documents = append(documents, Document{value})
		}
	}
}

// explain adds the likely cause of a parser's error, where that is something that an editor does not show.
func explain(err error, data []byte) error {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		return err
	}
	for i, line := range strings.Split(string(data), "\n") {
		var cause string
		switch code, _, _ := strings.Cut(line, "#"); {
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			cause = "is not UTF-8; save the file as that"
		case strings.HasPrefix(line, "```"):
			cause = "is a Markdown fence; remove it"
		case strings.ContainsRune(code, '\u00a0'):
			cause = "has a no-break space; replace it with a plain one"
		case strings.HasPrefix(strings.TrimLeft(code, " "), "\t"):
			cause = "is indented with a tab; use spaces"
		default:
			continue
		}
		return fmt.Errorf("%w; line %d %s", err, i+1, cause)
	}
	return err
}

// Into decodes the document into the struct that into points to.
func (d Document) Into(into any) error {
	if mistakes := d.Decode(into); len(mistakes) > 0 {
		return mistakes[0]
	}
	return nil
}

// Decode is Into, but returns every mistake. What was right is decoded all the same.
func (d Document) Decode(into any) []error {
	return assign(reflect.ValueOf(into).Elem(), d.value, "")
}

// Text returns a top-level field that is text, or "".
func (d Document) Text(name string) string {
	text, _ := d.field(name).(string)
	return text
}

// Items returns the documents in a List.
func (d Document) Items() (documents []Document) {
	items, _ := d.field("items").([]any)
	for _, item := range items {
		documents = append(documents, Document{item})
	}
	return documents
}

func (d Document) field(name string) any {
	fields, _ := d.value.(map[string]any)
	for key, value := range fields {
		if strings.EqualFold(key, name) {
			return value
		}
	}
	return nil
}
