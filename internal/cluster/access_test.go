package cluster_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"rove/internal/cluster"
)

var grantDay = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func grantTo(name string, day int) cluster.Grant {
	created := grantDay.AddDate(0, 0, day)
	return cluster.Grant{ID: fmt.Sprint(name, day), Name: name, Created: created, Expires: created.AddDate(0, 0, 7), Epoch: 1}
}

func TestOnlyListedGrantsOfThisEpochCount(t *testing.T) {
	alice, bob := grantTo("alice", 0), grantTo("bob", 0)
	both := cluster.Roster{Grants: []cluster.Grant{alice, bob}}
	isAlice := func(g cluster.Grant) bool { return g.Name == "alice" }
	for name, row := range map[string]struct {
		admitted cluster.Admitted
		want     string
	}{
		"granted":  {both.Admitted(1), "alice bob"},
		"revoked":  {both.WithoutGrants(isAlice).Admitted(1), "bob"},
		"restored": {both.Admitted(2), ""},
		"resumed":  {both.Resumed(2, isAlice).Admitted(2), "alice"},
	} {
		var counted []string
		for _, g := range both.Grants {
			// Neither another group nor another name gets a revoked grant in.
			if cluster.AdmittedBy(row.admitted.Groups()).Judge(cluster.SharedAdmin, []string{cluster.Masters, g.Group()}) == nil {
				counted = append(counted, g.Name)
			}
		}
		if got := strings.Join(counted, " "); got != row.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestSharedAdminsAreRevokedByGeneration(t *testing.T) {
	once := cluster.Roster{}.WithoutSharedAdmins(grantDay)
	twice := once.WithoutSharedAdmins(time.Unix(0, 0))
	rosters := []cluster.Roster{{}, once, twice}
	for issued, issuer := range rosters {
		for now, judge := range rosters {
			err := cluster.AdmittedBy(judge.Admitted(1).Groups()).Judge(cluster.SharedAdmin, cluster.SharedAdminGroups(issuer.AdminGeneration))
			if errors.Is(err, cluster.ErrSharedRevoked) != (issued < now) {
				t.Errorf("one of generation %d in generation %d: %v", issued, now, err)
			}
		}
	}
	if err := twice.Admitted(1).Judge("kube-apiserver", []string{cluster.Masters}); err != nil {
		t.Errorf("a component: %v", err)
	}
}

func TestANameIsFreeOnceItsGrantHasExpired(t *testing.T) {
	r := cluster.Roster{Grants: []cluster.Grant{grantTo("alice", 0), grantTo("bob", 0)}}
	if _, err := r.WithGrant(grantTo("alice", 1)); !strings.Contains(fmt.Sprint(err), "rove access revoke alice") {
		t.Errorf("got %v", err)
	}
	if again, err := r.WithGrant(grantTo("alice", 0)); err != nil || !reflect.DeepEqual(again, r) {
		t.Errorf("the same grant again: %v", err)
	}
	later, err := r.WithGrant(grantTo("alice", 8))
	if want := []cluster.Grant{grantTo("bob", 0), grantTo("alice", 8)}; err != nil || !reflect.DeepEqual(later.Grants, want) {
		t.Errorf("got %+v: %v", later.Grants, err)
	}
}

func TestGrantsAreBounded(t *testing.T) {
	var r cluster.Roster
	var err error
	for i := 0; err == nil && i < 2000; i++ {
		r, err = r.WithGrant(grantTo(fmt.Sprint("user", i, "-"), 0))
	}
	if !strings.Contains(fmt.Sprint(err), "can hold no more") {
		t.Fatalf("got %v", err)
	}
	if r, err = r.WithGrant(grantTo("late", 8)); err != nil || len(r.Grants) != 1 {
		t.Errorf("%d are left: %v", len(r.Grants), err)
	}
}

func TestAGrantCannotTakeTheNameOfAComponent(t *testing.T) {
	for name, valid := range map[string]bool{"alice@example.com": true, "system:kube-scheduler": false, "": false, "-a": false, "a\n": false} {
		if err := cluster.CheckUserName(name); (err == nil) != valid {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func FuzzAdmittedBy(f *testing.F) {
	f.Add("rove:grant:a rove:admin:12 rove:admin:x rove:node:b")
	f.Fuzz(func(t *testing.T, text string) {
		a := cluster.AdmittedBy(strings.Fields(text))
		if again := cluster.AdmittedBy(a.Groups()); !reflect.DeepEqual(again, a) {
			t.Errorf("%v became %v", a, again)
		}
	})
}
