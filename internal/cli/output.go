package cli

import (
	"bufio"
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
	text = strings.ToLower(text)
	if text != "" && !slices.Contains(Formats(), text) {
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

// printData prints the document that every command has as JSON or YAML. It encodes one item at a time, since there may
// be 100,000.
func printData[T any](o Output, kind string, items []T) error {
	out := bufio.NewWriter(o.Out)
	form := struct{ head, between, tail, none string }{
		"{\n  \"kind\": \"" + kind + "\",\n  \"apiVersion\": \"" + v1alpha1.APIVersion + "\",\n  \"items\": [", ",",
		"\n  ]\n}\n", "]\n}\n",
	}
	encode := func(item T) ([]byte, error) {
		data, err := json.MarshalIndent(item, "    ", "  ")
		return append([]byte("\n    "), data...), err
	}
	if o.Format == "yaml" {
		form.head, form.between = "apiVersion: "+v1alpha1.APIVersion+"\nitems:", ""
		form.tail, form.none = "\nkind: "+kind+"\n", " []\nkind: "+kind+"\n"
		encode = func(item T) ([]byte, error) {
			data, err := yaml.Marshal([]T{item})
			return append([]byte("\n"), bytes.TrimSuffix(data, []byte("\n"))...), err
		}
	}
	fmt.Fprint(out, form.head)
	end, before := form.none, ""
	for _, item := range items {
		data, err := encode(item)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s", before, data)
		end, before = form.tail, form.between
	}
	fmt.Fprint(out, end)
	return out.Flush()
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
	t.rows = append(t.rows, cells)
	t.tones = append(t.tones, colour)
}

func (o Output) printTable(t *table) error {
	rows, tones := t.rows, t.tones
	if !o.NoHeaders {
		headings := strings.Split(strings.ReplaceAll(strings.Join(t.headings, "\t"), "+", ""), "\t")
		rows = append([][]string{headings}, rows...)
		tones = append([]tone{neutral}, tones...)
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
