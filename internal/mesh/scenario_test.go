package mesh_test

import (
	"testing"

	"rove/internal/mesh/meshtest"
)

func TestScenarios(t *testing.T) { meshtest.Run(t, "testdata") }
