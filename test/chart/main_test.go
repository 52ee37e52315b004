package main

import (
	"strings"
	"testing"
)

func TestBarsFollowTheFigures(t *testing.T) {
	output := "BenchmarkBesideKubeadm-2 \t 3"
	for _, row := range rows {
		output += "\t 4.000 rove-" + row.metric + "\t 16.00 kubeadm-" + row.metric
	}
	svg, err := draw(parse(output))
	if err != nil || strings.Count(svg, `width="75"`) != len(rows) || !strings.Contains(svg, ">kubeadm 16 MiB<") {
		t.Errorf("want each of rove's bars a quarter as long as kubeadm's, got %v and:\n%s", err, svg)
	}
	if _, err := draw(parse("BenchmarkAgent-2 3 1.9 join-s")); err == nil {
		t.Error("a chart was drawn with no figures")
	}
}
