package config

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"rove/internal/cluster"
)

// values returns what each setting comes to.
func values(src Sources) (map[string][]string, error) {
	resolved, err := Resolve(src)
	all := map[string][]string{}
	for _, o := range resolved.Origins {
		all[o.Setting.Name] = o.Values
	}
	return all, err
}

func differences(got, want map[string][]string) (names []string) {
	for name := range want {
		if !slices.Equal(got[name], want[name]) {
			names = append(names, fmt.Sprintf("%s is %q, not %q", name, got[name], want[name]))
		}
	}
	return names
}

func wide(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFilesThatPeopleBring(t *testing.T) {
	replace := func(old, with string) func(string) string {
		return func(text string) string { return strings.ReplaceAll(text, old, with) }
	}
	editors := map[string]struct {
		save func(string) string
		// cause, if set, may be named instead.
		cause string
	}{
		"as it is":          {replace("", ""), ""},
		"CRLF and a BOM":    {func(text string) string { return "\ufeff" + replace("\n", "\r\n")(text) }, ""},
		"CR":                {replace("\n", "\r"), ""},
		"trailing spaces":   {replace("\n", "  \n"), ""},
		"no final newline":  {strings.TrimSpace, ""},
		"UTF-16LE":          {func(text string) string { return wide(binary.LittleEndian, "\ufeff"+text) }, ""},
		"UTF-16BE":          {func(text string) string { return wide(binary.BigEndian, "\ufeff"+text) }, ""},
		"UTF-16, unmarked":  {func(text string) string { return wide(binary.LittleEndian, text) }, "save it as UTF-8"},
		"Windows-1252":      {func(text string) string { return "# caf\xe9\n" + text }, "save it as UTF-8"},
		"tabs":              {replace("\n  ", "\n\t"), "a tab"},
		"no-break indents":  {replace("\n  ", "\n\u00a0\u00a0"), "no-break space"},
		"no-break spaces":   {replace(": ", ":\u00a0"), "no-break space"},
		"zero-width spaces": {replace(": ", ": \u200b"), "invisible character"},
		"curly quotes":      {replace(`"`, "”"), "curly quotes"},
		"en dashes":         {replace("- ", "– "), "typographic dash"},
		"a fence":           {func(text string) string { return "```yaml\n" + text + "```\n" }, "Markdown fence"},
		"Ctrl-Z":            {func(text string) string { return text + "\x1a" }, "invisible character"},
	}
	twins, _ := filepath.Glob("testdata/*.clean.yaml")
	if len(twins) == 0 {
		t.Fatal("there are no files")
	}
	for _, twin := range twins {
		role := cluster.Server
		if strings.Contains(twin, "-agent.") {
			role = cluster.Agent
		}
		want, err := values(Sources{Role: role, File: twin})
		text, readErr := os.ReadFile(strings.Replace(twin, ".clean", "", 1))
		if err != nil || readErr != nil {
			t.Fatal(twin, err, readErr)
		}
		for name, editor := range editors {
			got, err := values(Sources{Role: role, File: file(t, editor.save(string(text)))})
			if err != nil && (editor.cause == "" || !strings.Contains(err.Error(), editor.cause)) {
				t.Errorf("%s, %s: %v", twin, name, err)
			} else if wrong := differences(got, want); err == nil && wrong != nil {
				t.Errorf("%s, %s: %v", twin, name, wrong)
			}
		}
	}
}

// Any few settings, each from a source and in a spelling of its own, come to the same as from flags.
func TestSourcesAreAlike(t *testing.T) {
	random, empty := rand.New(rand.NewPCG(8, 2026)), file(t, "")
	word := func() string { return string(rune('a'+random.IntN(26))) + strconv.Itoa(random.IntN(1000)) }
	texts := map[string]func() string{
		"":     func() string { return []string{"true", "yes", "False", "0"}[random.IntN(4)] },
		"TEXT": word, "NAME": word, "INTERFACE": word,
		"N":          func() string { return strconv.Itoa(1 + random.IntN(9)) },
		"MODE":       func() string { return fmt.Sprintf([]string{"%o", "0%o"}[random.IntN(2)], random.IntN(0o777)) },
		"PATH":       func() string { return "/" + word() + " #: " + word() },
		"KEY=VALUE":  func() string { return word() + "=" + word() + "," + word() + "=" },
		"FLAG=VALUE": func() string { return "--" + word() + `=a,"b": 'c'` },
	}
	for round := range 300 {
		role := []cluster.Role{cluster.Server, cluster.Agent}[round%2]
		plain, mixed, main, dropIn := Sources{Role: role, File: empty}, Sources{Role: role}, "", ""
		for _, i := range random.Perm(len(Table))[:8] {
			s, text := Table[i], examples[Table[i].Placeholder]
			if generate := texts[s.Placeholder]; generate != nil {
				text = generate()
			}
			if !s.For(role) {
				continue
			}
			plain.Flags = append(plain.Flags, Flag{s.Name, text})
			key := []string{s.Name, strings.ToUpper(s.Name), strings.ReplaceAll(s.Name, "-", "_")}[random.IntN(3)]
			switch source := random.IntN(5); {
			case source == 0:
				mixed.Flags = append(mixed.Flags, Flag{s.Name, text})
			case source == 1:
				main += fmt.Sprintf("%s: %q\n", key, text)
			case source == 2:
				dropIn += fmt.Sprintf("%s: [%q]\r\n", key, text)
			case source == 3 && s.K3s != "":
				mixed.Environ = append(mixed.Environ, s.K3s+"="+text)
			default:
				mixed.Environ = append(mixed.Environ, s.Variable()+"="+text)
			}
		}
		mixed.File = file(t, main)
		write(t, mixed.File+".d/a.yml", dropIn)
		want, wantErr := values(plain)
		if got, err := values(mixed); (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("round %d, %v: %v; %v and %v", round, plain.Flags, differences(got, want), err, wantErr)
		}
	}
}

func TestHugeFilesAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		strings.Repeat("#", 1<<20+1): "over 1 MiB", bomb: "aliases expand", "kind: KubeletConfiguration\n" + bomb: "aliases expand", "a: &x [*x]": "aliases expand",
	} {
		if _, err := Resolve(Sources{Role: cluster.Server, File: file(t, text)}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.30q: got %.200v", text, err)
		}
	}
}

func TestKubeadmDocuments(t *testing.T) {
	const (
		join    = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\n"
		whole   = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
		kubelet = "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	)
	for _, row := range []struct{ role, text, want string }{
		{"server", join + "controlPlane: {localApiEndpoint: {bindPort: 7443}}", ":3: localApiEndpoint is usually written localAPIEndpoint"},
		{"server", join + "controlPlane: {localEndpoint: {}}", `:3: JoinConfiguration.controlPlane has no field "localEndpoint"; the nearest is localAPIEndpoint`},
		{"server", join, "this document is for rove agent"},
		{"agent", join + "controlPlane:", "this document is for rove server"},
		{"agent", join + "discovery: {timeout: 1m}\nDiscovery: {}", ":4: discovery is also set on line 3"},
		{"agent", join + "discovery: {timeout: 1m}", "rove has no need of JoinConfiguration.discovery.timeout"},
		{"agent", join + "nodeRegistration: {taints: [{key: a, effect: NoSchedule}]}", "node-taint:[a:NoSchedule]"},
		{"agent", join + "nodeRegistration: {kubeletExtraArgs: {node-labels: 'a=1,b=2'}}", "node-label:[a=1 b=2]"},
		{"agent", join + whole + "networking: {podSubnet: 10.9.0.0/16}", "cluster-cidr:[10.9.0.0/16]"},
		{"agent", join + whole + "scheduler: {extraArgs: {v: 2}}", "kube-scheduler-arg has nothing to act on here"},
		{"server", whole + "etcd: {external: {endpoints: [https://a:2379, https://b:2379]}}", "datastore-endpoint:[" + Secret{text: "https://a:2379,https://b:2379"}.String()},
		{"server", whole + "apiServer: {extraVolumes: [{hostPath: /a, mountPath: /b}]}", "name /a in extraArgs"},
		{"server", kubelet + "MaxPods: 80\nclusterDNS: [10.43.0.53]\nevictionHard: {memory.available: 100}", `kubelet-configuration:[{"evictionHard":{"memory.available":"100"},"maxPods":80}]`},
		{"server", kubelet + "maxPods: many", ":4: KubeletConfiguration.maxPods: expected a value of the type int32"},
		{"server", kubelet + "logging: {verbosty: 2}", "the nearest is verbosity"},
		{"server", "kind: InitConfigration\n", "the nearest is InitConfiguration"},
		{"server", "kubelet-arg: node-ip=10.1.0.5\nnode-ip: 10.1.0.6", "give different values for node-ip"},
		{"server", "disable: [rke2-ingress-nginx, rke2-canal]\ncni: none", "disable:[traefik flannel]"},
		{"server", "docker: true", "run cri-dockerd"},
	} {
		src := Sources{Role: cluster.Role(row.role), File: file(t, row.text)}
		resolved, _ := Resolve(src)
		all, err := values(src)
		if got := fmt.Sprint(err, resolved.Warnings, all); !strings.Contains(got, row.want) {
			t.Errorf("%s\nwant %s, got %v, %v", row.text, row.want, err, resolved.Warnings)
		}
	}
}
