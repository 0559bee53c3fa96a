package hook

import (
	"fmt"
	"strings"
)

// Refusal is why the driver, its NRI plugin or this hook keeps a container from starting. Only an error's text gets
// through the runtime and the kubelet, so the text carries it as a token, such as [fabric-dra.io/GrantRefused].
// Programs of other releases read the tokens, so these never change; the words after them may.
type Refusal string

// The refusals.
const (
	GrantRefused Refusal = "GrantRefused"
	// GrantPending passes by itself.
	GrantPending   Refusal = "GrantPending"
	MemlockRefused Refusal = "MemlockRefused"
)

const tokenStart, tokenEnd = "[fabric-dra.io/", "] "

// Mark puts the token before an error that has none.
func (r Refusal) Mark(err error) error {
	if err == nil || strings.HasPrefix(err.Error(), tokenStart) {
		return err
	}
	return fmt.Errorf("%s%s%s%w", tokenStart, r, tokenEnd, err)
}

// RefusalIn returns the first token in a message, and the words after it; "" if there is none.
func RefusalIn(message string) (Refusal, string) {
	_, marked, _ := strings.Cut(message, tokenStart)
	if refusal, words, found := strings.Cut(marked, tokenEnd); found {
		return Refusal(refusal), words
	}
	return "", ""
}
