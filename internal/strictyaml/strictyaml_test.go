package strictyaml

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type item struct {
	Name  string `json:"name"`
	Count *int   `json:"maxCount"`
	On    bool   `json:"on"`
}

type list struct {
	Items []item `json:"items"`
}

const clean = "items:\n- name: a\n  maxCount: 2\n  \"on\": true\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"BOM and comment": "\ufeff# note\r\n---\r\n" + clean,
		"UTF-16":          string(wide),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n...\n",
		"letter case":     "Items:\n- NAME: a\n  maxcount: 2\n  On: Yes",
		"JSON with tabs":  "{\n\t\"items\": [\n\t\t{\"name\": \"a\", \"maxCount\": 2.0, \"on\": true}\n\t]\n}",
		"merge key":       "items:\n- <<: {name: a, on: true}\n  maxCount: 2",
	} {
		var got list
		found, err := Unmarshal([]byte(text), &got)
		require.NoError(t, err, name)
		assert.True(t, found, name)
		assert.Equal(t, list{[]item{{"a", new(2), true}}}, got, name)
	}
}

func TestNoDocument(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "# only a comment\n", "---\n---\n"} {
		found, err := Unmarshal([]byte(text), new(list))
		require.NoError(t, err)
		assert.False(t, found, "%q", text)
	}
}

func TestErrorsNameTheField(t *testing.T) {
	for text, want := range map[string]string{
		"items: [{}, {label: a}]":       `unknown field "items[1].label"; the fields there are maxCount, name, on`,
		"items: [{name: a, Name: b}]":   `items[0].name: given twice`,
		"items: []\nitems: []":          `"items" already defined`,
		"items: [{maxCount: 1.5}]":      `items[0].maxCount: want a whole number, not "1.5"`,
		"items: [{name: 010}]":          `items[0].name: want text`,
		"items: [{on: maybe}]":          `items[0].on: want true or false`,
		"items: {name: a}":              `items: want a list`,
		"- a":                           `the document: want a mapping`,
		"\"\\e[2J\": 1":                 `unknown field "\x1b[2J"`,
		clean + "---\n" + clean:         "there are 2 documents",
		strings.Repeat("#", MaxBytes+1): "larger than the limit of 1024 KiB",
	} {
		_, err := Unmarshal([]byte(text), new(list))
		assert.ErrorContains(t, err, want)
	}
}
