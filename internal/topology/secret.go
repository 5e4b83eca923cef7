package topology

import (
	"fmt"
	"io"
	"log/slog"
)

// Secret is text that no message, log or difference shows. Only a conversion to
// string, JSON and a topology file give its content.
type Secret string

const hidden = "(hidden)"

// Format hides the content from every verb of package fmt.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// LogValue hides the content from a log.
func (Secret) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalText returns the content.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s), nil }

// UnmarshalText takes any text.
func (s *Secret) UnmarshalText(text []byte) error {
	*s = Secret(text)
	return nil
}
