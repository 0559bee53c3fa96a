package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Format is the value of --output; empty for a table.
type Format string

// Formats lists the values.
func Formats() []string { return []string{"json", "yaml", "wide"} }

// Set makes it a flag, with String and Type.
func (f *Format) Set(text string) error {
	if text = strings.ToLower(text); text != "" && !slices.Contains(Formats(), text) {
		return fmt.Errorf("use one of %s", strings.Join(Formats(), ", "))
	}
	*f = Format(text)
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type is the flag's placeholder.
func (*Format) Type() string { return "format" }

// Output is where and how a command prints.
type Output struct {
	Out, Notes io.Writer
	Format     Format
	NoHeaders  bool
}

func (o Output) wide() bool   { return o.Format == "wide" }
func (o Output) isData() bool { return o.Format == "json" || o.Format == "yaml" }

// Note prints a line beside the output.
func (o Output) Note(format string, args ...any) {
	_, _ = io.WriteString(o.Notes, Plain(fmt.Sprintf(format, args...))+"\n")
}

// list is the document that every command prints as JSON or YAML.
type list[T any] struct {
	metav1.TypeMeta `json:",inline"`

	Items []T `json:"items"`
}

func printData[T any](o Output, kind string, items []T) error {
	data, err := json.MarshalIndent(list[T]{metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: kind}, append([]T{}, items...)}, "", "  ")
	if data = append(data, '\n'); err == nil && o.Format == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = o.Out.Write(data)
	}
	return err
}

// Plain makes one harmless line of text that anybody in the cluster may have written.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			plain.WriteByte(' ')
		case unicode.IsPrint(r):
			plain.WriteRune(r)
		default:
			plain.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return plain.String()
}

// tone is an ANSI colour.
type tone string

const (
	neutral  tone = ""
	good     tone = "32"
	doubtful tone = "33"
	bad      tone = "31"
)

func (o Output) paint(t tone, text string) string {
	if t == neutral || !printers.AllowsColorOutput(o.Out) {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}

func (o Output) line(t tone, format string, args ...any) {
	fmt.Fprintln(o.Out, o.paint(t, Plain(fmt.Sprintf(format, args...))))
}

// table is coloured by line, after its columns are aligned. A heading that starts with + is for -o wide.
type table struct {
	headings []string
	rows     [][]string
	tones    []tone
}

func newTable(headings ...string) *table { return &table{headings: headings} }

func (t *table) add(colour tone, cells ...string) {
	t.rows, t.tones = append(t.rows, cells), append(t.tones, colour)
}

func (o Output) printTable(t *table) error {
	rows, tones := t.rows, t.tones
	if !o.NoHeaders {
		headings := strings.Split(strings.ReplaceAll(strings.Join(t.headings, "\t"), "+", ""), "\t")
		rows, tones = append([][]string{headings}, rows...), append([]tone{neutral}, tones...)
	}
	var aligned, painted bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			if o.wide() || !strings.HasPrefix(t.headings[i], "+") {
				cells = append(cells, cmp.Or(Plain(cell), "-"))
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // A buffer does not fail.
	for i, line := range strings.Split(aligned.String(), "\n")[:len(rows)] {
		painted.WriteString(o.paint(tones[i], line) + "\n")
	}
	_, err := painted.WriteTo(o.Out)
	return err
}
