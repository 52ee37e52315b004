package cluster_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

func TestAdmit(t *testing.T) {
	c := clustertest.New(t)
	c.Settings.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/23")}
	first, second := c.Add("first", cluster.Server), c.Add("second", cluster.Server)
	full, freed := c.Roster, c.Roster.Remove(second.ID()).WithTLSNames([]string{"api.example"})
	newcomer := identity.NewKey().PublicKey()
	for _, row := range []struct {
		roster cluster.Roster
		key    identity.PublicKey
		name   string
		want   cluster.Reason
	}{
		{full, newcomer, "third", cluster.NoPodRange},
		{freed, newcomer, "first", cluster.NameTaken},
		{freed, second.Member.Key, "second", cluster.Removed},
		{freed, first.Member.Key, "renamed", cluster.BadName},
		{freed, newcomer, "kubernetes", cluster.BadName},
		{freed, newcomer, "api.example", cluster.BadName},
		{freed, newcomer, "10.1.0.10", cluster.BadName},
		{freed, newcomer, "Not A Name", cluster.BadName},
	} {
		after, err := row.roster.Admit(cluster.Applicant{Key: row.key, Name: row.name, Role: cluster.Agent}, c.Settings)
		if err == nil || cluster.AsRefusal(err).Reason != row.want || !reflect.DeepEqual(after, row.roster) {
			t.Errorf("%s: got %v, want %s and no change", row.name, err, row.want)
		}
	}

	c.Roster = freed
	heir := c.Add("second", cluster.Server)
	if heir.PodRange() != second.PodRange() || heir.EtcdPeerURL() != "https://127.77.0.3:6445" {
		t.Errorf("the heir should get the range and not the seat: %+v", heir.Member)
	}
	again, err := c.Roster.Admit(cluster.Applicant{Key: heir.Member.Key, Name: "second", Role: cluster.Server}, c.Settings)
	if err != nil || !reflect.DeepEqual(again, c.Roster) {
		t.Errorf("asking again changed something: %v", err)
	}
}

func TestSealedRecord(t *testing.T) {
	c := clustertest.New(t)
	sealed, err := c.Seal()
	if err != nil || bytes.Contains(sealed, []byte("PRIVATE")) || bytes.Contains(sealed, []byte(c.ServerSecret)) {
		t.Fatalf("the record is not sealed: %v", err)
	}
	if opened, err := cluster.OpenRecord(sealed, c.Token(c.ServerSecret)); err != nil || opened.Validate() != nil || opened.ID() != c.ID() {
		t.Errorf("the server token does not open it: %v", err)
	}
	if _, err := cluster.OpenRecord(sealed, c.Token(c.AgentSecret)); err == nil {
		t.Error("the agent token opens it")
	}
	if _, err := c.OpenRoster(sealed); err == nil {
		t.Error("a record passes for a roster")
	}
	if _, err := clustertest.New(t).OpenRecord(sealed); err == nil || cluster.AsRefusal(err).Reason != cluster.OtherCluster {
		t.Errorf("another cluster reads it as: %v", err)
	}
}

func TestMembershipCert(t *testing.T) {
	c := clustertest.New(t)
	agent := c.Add("agent", cluster.Agent)
	if _, err := agent.Membership.Open(identity.NewKey().ID()); err == nil {
		t.Error("it holds for another key")
	}
	if _, err := agent.Membership.MembershipCert.Open(clustertest.New(t).Trust().CA); err == nil {
		t.Error("it holds in another cluster")
	}
	promoted := agent.Membership
	promoted.MembershipCert.Claim = bytes.Replace(promoted.MembershipCert.Claim, []byte(`"role":"agent"`), []byte(`"role":"server"`), 1)
	if _, err := promoted.Open(agent.ID()); err == nil {
		t.Error("an agent can promote itself")
	}
}

func TestSettingsAgree(t *testing.T) {
	settings := cluster.Settings{}.WithDefaults()
	if err := settings.Agrees(cluster.Settings{Domain: "cluster.local"}); err != nil {
		t.Error(err)
	}
	err := settings.Agrees(cluster.Settings{PodRanges: []netip.Prefix{netip.MustParsePrefix("10.9.0.0/16")}})
	if err == nil || !strings.Contains(err.Error(), "cluster-cidr is 10.9.0.0/16 here, but 10.42.0.0/16 in the cluster") {
		t.Errorf("got %v", err)
	}
}

func TestTheRemedyForATakenNameHasIt(t *testing.T) {
	c := clustertest.New(t)
	c.Add("shed", cluster.Agent)
	_, err := c.Roster.Admit(cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: "shed", Role: cluster.Agent}, c.Settings)
	if !strings.Contains(fmt.Sprint(err), "rove node remove shed on") {
		t.Errorf("got %v", err)
	}
	if text := cluster.AsRefusal(err).About("a; reboot").Error(); strings.Contains(text, "reboot") {
		t.Errorf("a stranger's words are in the command: %s", text)
	}
}
