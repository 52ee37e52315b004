package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rove/test/stage"
)

// prometheus is Debian's, on the laptop, with the files that rove prometheus writes.
type prometheus struct{ stage.Laptop }

const prometheusFolder = "/var/tmp/prometheus"

func startPrometheus(laptop stage.Laptop, server *stage.Node) prometheus {
	laptop.Helper()
	const config = prometheusFolder + "/prometheus.yml"
	laptop.Run(laptop.AsUser("rove", "prometheus", prometheusFolder, "--server", server.Address)...)
	has(laptop.Lab, laptop.Run(laptop.AsUser("promtool", "check", "config", config)...), "rules found")
	laptop.Host.Start(laptop.AsUser("prometheus", "--config.file", config, "--storage.tsdb.path", prometheusFolder+"/data", "--web.listen-address", "127.0.0.1:9090")...)
	return prometheus{laptop}
}

// series returns these labels of each series that a query finds, in order.
func (p prometheus) series(query string, labels ...string) (string, error) {
	text, err := p.Fetch("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return "", err
	}
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal([]byte(text), &answer)
	var found []string
	for _, result := range answer.Data.Result {
		var values []string
		for _, label := range labels {
			values = append(values, result.Metric[label])
		}
		found = append(found, strings.Join(values, "/"))
	}
	slices.Sort(found)
	return fmt.Sprint(found), err
}

func (p prometheus) finds(want, query string, labels ...string) func() error {
	return says(want, func() (string, error) { return p.series(query, labels...) })
}

func (p prometheus) findsAllUp(t *testing.T, agent *stage.Node) {
	const all = "[apiserver/s1 apiserver/s2 apiserver/s3 coredns/a1 coredns/s1 rove/a1 rove/s1 rove/s2 rove/s3]"
	p.Eventually("every target to be up", p.finds(all, "up == 1", "job", "instance"))
	p.Must(p.finds(all, "up", "job", "instance")())
	p.Must(p.finds("[]", `ALERTS{alertstate="firing"}`, "alertname")())
	// Only a node with a condition has the one, and only a server with a snapshot the other.
	occasional := []string{"rove_condition", "rove_snapshot_age_seconds"}
	for _, metric := range regexp.MustCompile(`\b(rove|apiserver|coredns)_\w+`).FindAllString(p.Read(prometheusFolder+"/rove-rules.yml"), -1) {
		if !slices.Contains(occasional, metric) {
			p.Eventually("the rules' metric "+metric, p.finds(metric, metric, "__name__"))
		}
	}
	// Its certificate is for nothing else.
	p.Write("/var/tmp/prometheus.yaml", fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://10.1.0.11:6443", "certificate-authority": "%s/rove-ca.crt"}}],
		"users": [{"name": "u", "user": {"client-certificate": "%[1]s/rove-client.pem", "client-key": "%[1]s/rove-client.pem"}}]}`, prometheusFolder))
	refused(t, errorOf(p.Ask("rove", "logs", "rove", "--node", agent.Name, "--kubeconfig", "/var/tmp/prometheus.yaml")), `"prometheus" is not an administrator`)
}

func (p prometheus) alertsOf(t *testing.T, lost *stage.Node) {
	t.Logf("it fires after a further %s", p.Eventually("the alert", p.finds("[RoveNodeLost/"+lost.Name+"]", `ALERTS{alertstate="firing"}`, "alertname", "peer")))
	p.Must(p.finds(fmt.Sprintf("[apiserver/%s rove/%[1]s]", lost.Name), "up == 0", "job", "instance")())
	p.Must(p.finds("peer-lost/"+lost.Name, "rove_condition", "code", "subject")())
}
