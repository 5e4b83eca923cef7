package catalog

import (
	"errors"
	"testing"
)

func TestNewerCommandsAndSnapshotsAreRefused(t *testing.T) {
	newer := []byte{Version + 1, '{', '}'}
	_, _, applyErr := Empty().Apply(1, newer)
	_, restoreErr := Restore(newer)
	if !errors.Is(applyErr, ErrNewerVersion) || !errors.Is(restoreErr, ErrNewerVersion) {
		t.Errorf("Apply gives %v, and Restore %v", applyErr, restoreErr)
	}
}
