package doctor

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/report"
)

// logTail is how much of each log goes into a bundle.
const logTail = 2 << 20

// Bundle returns a support archive: the report, the settings, the host's network and the logs. No file with a
// key is read into it, and whatever looks like a secret in the rest is struck out.
func (p Patient) Bundle(ctx context.Context, r report.Diagnosis, settings []config.Origin) ([]byte, error) {
	diagnosis, reportErr := json.MarshalIndent(r, "", "  ")
	status, statusErr := json.MarshalIndent(p.Status, "", "  ")
	files := map[string]string{"doctor.json": string(diagnosis), "status.json": string(status)}
	for _, o := range settings {
		if o.Setting.Shape == config.Hidden && len(o.Values) > 0 {
			o.Values = []string{struck}
		}
		if o.From != config.FromDefault {
			files["settings.txt"] += fmt.Sprintln(o.Setting.Name, o.Values, "from", o.From)
		}
	}
	for _, line := range []string{"uname -a", "ip -d address", "ip route show table all", "ip rule", "bridge fdb", "nft list ruleset", "df -h"} {
		words := strings.Fields(line)
		output, err := hostcmd.Run(ctx, words[0], words[1:]...)
		if err != nil {
			output = err.Error()
		}
		files["host.txt"] += fmt.Sprintf("$ %s\n%s\n", line, output)
	}
	logs, _ := os.ReadDir(p.Config.DataDir.Logs())
	for _, log := range logs {
		text, _ := os.ReadFile(filepath.Join(p.Config.DataDir.Logs(), log.Name()))
		files["logs/"+log.Name()] = string(text[max(0, len(text)-logTail):])
	}

	record, _ := fsutil.Load[cluster.Record](p.Config.DataDir.Record())
	token, _ := p.Config.Token.Reveal()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	tarred := tar.NewWriter(zipped)
	errs := []error{reportErr, statusErr}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := scrub(files[name], record.ServerSecret, record.AgentSecret, token)
		errs = append(errs, tarred.WriteHeader(&tar.Header{Name: "rove-bundle/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}))
		_, err := tarred.Write([]byte(text))
		errs = append(errs, err)
	}
	err := errors.Join(append(errs, tarred.Close(), zipped.Close())...)
	return archive.Bytes(), err
}

const struck = "(secret)"

// secretive matches what comes before a secret, and then the secret.
var secretive = regexp.MustCompile(`(?i)((?:secret|token|password|passwd|joinkey|auth-?key)\\?"?[=:] ?\\?"?|bearer |basic |tskey-|rove_|eyJ)[^\s"\\\]]{4,}`)

var inURL = regexp.MustCompile(`(://[^/\s:@]+:)\S+@`)

func scrub(text string, known ...string) string {
	for _, secret := range known {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, struck)
		}
	}
	return secretive.ReplaceAllString(inURL.ReplaceAllString(text, "${1}"+struck+"@"), "${1}"+struck)
}
