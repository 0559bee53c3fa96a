package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// The kubelet cuts a termination message here, and half a JSON document is of no use.
const maxTerminationMessage = 4096

// Print writes the report to out, and to the file at terminationLog if that exists.
func Print(report v1alpha1.ProbeReport, out io.Writer, terminationLog string) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	file, err := os.OpenFile(terminationLog, os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		_, err = file.Write(shorten(report))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("write the termination message: %w", err)
	}
	return nil
}

// shorten drops adapters from the end until the report fits, the usable ones first.
func shorten(report v1alpha1.ProbeReport) []byte {
	report.Adapters = slices.Clone(report.Adapters)
	report.Message = fmt.Sprintf("%.600s", report.Message)
	for {
		data, _ := json.Marshal(report) // Plain fields always encode.
		if len(data) <= maxTerminationMessage || len(report.Adapters) == 0 {
			return data
		}
		drop := len(report.Adapters) - 1
		for i, a := range report.Adapters {
			if a.Reason == v1alpha1.ReasonUsable || a.Reason.Inconclusive() {
				drop = i
			}
		}
		report.Adapters = slices.Delete(report.Adapters, drop, drop+1)
		report.OmittedAdapters++
	}
}
