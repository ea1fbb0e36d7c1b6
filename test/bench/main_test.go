//go:build bench

package bench

import (
	"testing"

	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }
