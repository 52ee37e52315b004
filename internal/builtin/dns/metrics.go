package dns

import "strings"

// MetricsAddress returns the host:port at which a Corefile, or a snippet of one, first serves metrics.
func MetricsAddress(corefile string) (address string, serves bool) {
	for line := range strings.Lines(corefile) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 && words[0] == "prometheus" {
			return strings.Trim(append(words, "localhost:9153")[1], `"`), true
		}
	}
	return "", false
}
