package e2e

import (
	"fmt"
	"strings"
	"testing"

	"rove/test/lab"
	"rove/test/stage"
)

// sharedFile is for servers and agents alike, as Ansible roles write it.
const sharedFile = `
profile: cis
selinux: true
ingress-controller: none
kubelet-arg: [config=/etc/kubelet.yaml, rotate-server-certificates=true]
kube-controller-manager-arg: [node-cidr-mask-size-ipv4=22, allocate-node-cidrs=true]
kube-apiserver-extra-env: TZ=UTC
kube-proxy-extra-mount: ["/lib/modules:/lib/modules:ro"]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
metadata: {name: shed}
`

const kubeletFile = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 500\n"

func TestLongLargeRangesAndTheProfile(t *testing.T) {
	l := lab.New(t)
	server, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "agent", "10.1.0.20")
	for _, n := range []*stage.Node{server, agent} {
		n.Write("/etc/rove/config.yaml", sharedFile)
		n.Write("/etc/kubelet.yaml", kubeletFile)
	}

	step(l, "the checks before a start", func(t *testing.T) {
		has(t, server.Run("sh", "-c", "rove config check 2>&1"), "sound for rove server", "it does not run etcd as a user of its own")
		has(t, agent.Run("sh", "-c", "rove config check --role agent 2>&1"), "sound for rove agent", "ingress-controller has nothing to act on here")

		// The lab's host has a file in place of this setting of the kernel's.
		agent.Run("sh", "-c", "echo 0 >/run/lab/kernel.panic")
		agent.Start("agent", "--server", server.Address, "--token", "any").Fails(1, "profile cis needs the kernel settings kernel.panic=10")
		agent.Run("sh", "-c", "echo 10 >/run/lab/kernel.panic")
	})

	server.Start("server").Ready()
	agent.Join("agent", server).Ready()

	step(l, "Pod Security and the audit log", func(t *testing.T) {
		refused(t, errorOf(server.Try("rove", "kubectl", "run", "plain", "--image", stage.Image)), `violates PodSecurity "restricted`)
		server.Kubectl("run", "exempt", "--namespace", "kube-system", "--dry-run=server", "--image", stage.Image)
		server.Kubectl("create", "secret", "generic", "audited", "--from-literal=a="+stage.Password)
		server.Eventually("the audit log", says(`"name":"audited"`, func() (string, error) {
			return server.Try("grep", "audited", stage.DataDir+"/server/audit/audit.log")
		}))
		refused(t, errorOf(server.Try("grep", "-r", "requestObject", stage.DataDir+"/server/audit")), "exit status 1")
		has(t, server.Read(fmt.Sprintf("/proc/%d/environ", server.PIDs("kube-apiserver")[0])), "TZ=UTC")
	})

	step(l, "a /22 for each node", func(t *testing.T) {
		const each = "jsonpath={range .items[*]}{.metadata.name} {.spec.podCIDR} {.status.capacity.pods};{end}"
		same(t, "the nodes", server.Kubectl("get", "nodes", "-o", each), "agent 10.42.4.0/22 500;server 10.42.0.0/22 500;")
		same(t, "kubeadm's range", server.Kubectl("get", "service", "kubernetes", "-o", "jsonpath={.spec.clusterIP}"), "10.96.0.1")

		// host-local goes on from here, so the next pod is beyond the first /24.
		agent.Write("/run/rove/ipam/rove/last_reserved_ip.0", "10.42.6.9")
		server.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged")
		app := stage.Deploy(server, agent)
		if url := app.URLs(agent)[0]; !strings.HasPrefix(url, "http://10.42.6.") {
			t.Errorf("the agent's pod is at %s", url)
		}
	})

	step(l, "a server with another size", func(*testing.T) {
		other := stage.NewNode(l, "other", "10.1.0.30").Join("server", server, "--disable-agent", "--node-cidr-mask-size-ipv4", "24")
		other.Fails(1, "node-cidr-mask-size-ipv4 is 24 here, but 22 in the cluster")
	})
}

func TestLongCheckAsksTheComponents(t *testing.T) {
	n := stage.NewNode(lab.New(t), "server", "10.1.0.10")
	sound, unsound := []string{"rove", "config", "check"}, []string{"rove", "config", "check"}
	var faults []string
	for program, flag := range map[string]string{
		"etcd": "heartbeat-interval", "kube-apiserver": "max-requests-inflight", "kube-controller-manager": "terminated-pod-gc-threshold",
		"kube-scheduler": "kube-api-burst", "kubelet": "max-pods", "kube-proxy": "conntrack-min",
	} {
		setting := "--" + program + "-arg="
		sound = append(sound, setting+flag+"=200")
		unsound = append(unsound, setting+"no-such-flag=1", setting+flag+"=many")
		faults = append(faults, program+" has no flag no-such-flag", program+" does not take that value for "+flag)
	}
	has(t, n.Run(append(sound, "--kubelet-arg=v=2", "--kube-proxy-arg=v=2", "--kube-apiserver-arg=feature-gates=AllBeta=true")...), "sound")
	err := errorOf(n.Try(append(unsound, "--kube-apiserver-arg=audit-policy-file=/nowhere/audit.yaml")...))
	has(t, fmt.Sprint(err), append(faults, "/nowhere/audit.yaml", "exit status 2")...)
	refused(t, errorOf(n.Try("rove", "config", "check", "--kube-apiserver-arg=feature-gates=NoSuchGate=true")), "NoSuchGate")
	refused(t, errorOf(n.Try("rove", "config", "check", "--kube-apiserver-arg=enable-admission-plugins=NoSuchPlugin")), "NoSuchPlugin")

	for setting, file := range map[string]struct{ text, word, typo string }{
		"--kube-apiserver-arg=authorization-config":  {authorizationYAML, "name: alwaysallow", "name: all"},
		"--kube-apiserver-arg=authentication-config": {fmt.Sprintf(authenticationYAML, ""), "https://issuer", "http://issuer"},
		"--audit-policy-file":                        {"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]", "Metadata", "All"},
	} {
		n.Write("/etc/policy.yaml", file.text)
		has(t, n.Run("rove", "config", "check", setting+"=/etc/policy.yaml"), "sound")
		n.Write("/etc/policy.yaml", strings.Replace(file.text, file.word, file.typo, 1))
		refused(t, errorOf(n.Try("rove", "config", "check", setting+"=/etc/policy.yaml")), "the API server would not start with /etc/policy.yaml")
	}
}

func TestLongS3FromASecretAndAWSsFile(t *testing.T) {
	l := lab.New(t)
	s3 := l.Host("storage").Plug("eth0", "lan", "10.1.0.7/24")
	s3.Run("mkdir", "-p", "/var/tmp/s3/backups")
	const key = "wJalr/K7MDENG+bPxRfi" // of AWS's alphabet: in its file, a # would begin a comment
	s3.Start("versitygw", "--access", "rove", "--secret", key, "--port", ":7070", "posix", "/var/tmp/s3")

	server := stage.NewNode(l, "server", "10.1.0.10")
	// The host's /etc and /var are its own, and /root is not.
	server.Run("sed", "-i", "/^root:/s|:/root:|:/var/home:|", "/etc/passwd")
	server.Write("/var/home/.aws/credentials", "[default]\naws_access_key_id = rove\naws_secret_access_key = "+key+"\n")
	// systemd gives a service no HOME. Should the file be missed, a role is asked for on loopback.
	server.Env = []string{"env", "-u", "HOME", "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:1"}
	server.Start("server", "--disable-agent", "--etcd-s3", "--etcd-s3-config-secret", "s3").Ready()

	refused(t, errorOf(server.Try("rove", "snapshot", "save")), "the Secret kube-system/s3")
	server.Kubectl("create", "secret", "generic", "s3", "--namespace", "kube-system", "--type", "etcd.k3s.cattle.io/s3-config-secret",
		"--from-literal=etcd-s3-endpoint=10.1.0.7:7070", "--from-literal=etcd-s3-insecure=true", "--from-literal=etcd-s3-bucket=backups",
		"--from-literal=etcd-s3-bucket-lookup-type=path")
	server.Eventually("a snapshot in S3", says("s3://backups/on-demand-server-", func() (string, error) { return server.Try("rove", "snapshot", "save") }))

	server.Run("rm", "/var/home/.aws/credentials")
	refused(t, errorOf(server.Try("rove", "snapshot", "save")), "no credentials were found")
}
