package compare

import (
	"testing"

	"pontoon/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }
