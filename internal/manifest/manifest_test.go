package manifest

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type item struct {
	Name  string `json:"name"`
	Count *int   `json:"maxCount"`
	Ready bool   `json:"ready"`
}

type list struct {
	Items []item `json:"items"`
}

const clean = "items:\n- name: a\n  maxCount: 2\n  ready: true\n"

func read(text string) (all []list, err error) {
	documents, err := Split([]byte(text))
	for _, document := range documents {
		var one list
		unknown, decodeErr := Decode(document, &one)
		all = append(all, one)
		err = errors.Join(err, decodeErr, errors.Join(unknown...))
	}
	return all, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"BOM and comment": "\ufeff# note\r\n---\r\n" + clean,
		"UTF-16":          string(wide),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"YAML 1.1":        "items:\n- {name: a, maxCount: 2, ready: y}",
		"JSON with tabs":  "{\n\t\"items\": [\n\t\t{\"name\": \"a\", \"maxCount\": 2, \"ready\": true}\n\t]\n}",
		"merge key":       "items:\n- <<: {name: b, ready: true}\n  name: a\n  maxCount: 2",
	} {
		got, err := read(text)
		require.NoError(t, err, name)
		assert.Equal(t, []list{{[]item{{"a", new(2), true}}}}, got, name)
	}
	for _, text := range []string{"", "\ufeff", "# only a comment\n", "---\n---\n"} {
		got, err := read(text)
		require.NoError(t, err)
		assert.Empty(t, got, "%q", text)
	}
}

func TestErrorsNameTheFieldAndTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"items: [{}, {label: a}]":       `unknown field "items[1].label"; correct it, or remove it`,
		"items: [{maxcount: 1}]":        `unknown field "items[0].maxcount"; letter case matters, so write "maxCount"`,
		"name: a":                       `unknown field "name"; correct it`,
		"items: [{maxCount: 1.5}]":      `items.maxCount: want a whole number`,
		"items: [{name: 010}]":          `items.name: want text, not a value of type number; put it in quotes`,
		`items: [{ready: "true"}]`:      `items.ready: want true or false`,
		"items: {name: a}":              `items: want a list`,
		"- a":                           `the document: want a mapping`,
		"\"\\e[2J\": 1":                 `unknown field "\x1b[2J"`,
		strings.Repeat("#", MaxBytes+1): "larger than the limit of 1024 KiB",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want)
	}
}
