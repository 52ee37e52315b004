package status

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// Doctor runs "rove doctor" for someone on another machine, who so gets just what they would on this one.
type Doctor struct {
	Executable string
	Dir        datadir.Dir
}

// Diagnose answers report.Diagnose.
func (d Doctor) Diagnose(ctx context.Context, _ wire.None) (diagnosis report.Diagnosis, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, d.Executable, "doctor", "--output", "json", "--data-dir", string(d.Dir))
	cmd.Args[0] = "rove"
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	output, err := cmd.Output() // which fails for any finding, too
	if malformed := json.Unmarshal(output, &diagnosis); malformed != nil {
		return diagnosis, fmt.Errorf("its doctor failed: %w: %s", cmp.Or(err, malformed), bytes.TrimSpace(complaint.Bytes()))
	}
	return diagnosis, nil
}
