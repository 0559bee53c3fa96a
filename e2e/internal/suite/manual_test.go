package suite

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPageMayDifferOnlyInNumbersAndWhatItLeavesOut(t *testing.T) {
	const out = "NAME  RATE\nrxe0  2.5   Passed (soft)\n  driver 0.2.0\n"
	for shown, isLike := range map[string]bool{
		"NAME RATE\nrxe1 400 Passed (soft)\n": true,
		"rxe0 …\n":                            true,
		"…driver 0.2.0\n":                     true,
		"…driver 0.1.0\n":                     false,
		"rxe0 2.5 Failed (soft)\n":            false,
		"rxe0 2.5\n":                          false,
		"NAME RATE\nrxe0\n":                   false,
	} {
		assert.Equal(t, isLike, lacksLine(out, shown) == nil, shown)
	}
}
