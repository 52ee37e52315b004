package rollout

import (
	"fmt"
	"slices"
)

// News is a turn of events, in words for the history.
type News struct {
	// Node is empty if it is about the whole upgrade.
	Node    string
	Message string
	Trouble bool
}

// Since returns what has happened to an earlier rollout. That a node runs another version is news of that node's own.
func (r Rollout) Since(old Rollout) (news []News) {
	upgrade := "the upgrade to rove " + r.Build.Rove
	began := r.ID != old.ID
	if began {
		news = append(news, News{Message: upgrade + " began"})
	}
	for i, t := range r.Targets {
		if !began && t.State == old.Targets[i].State {
			continue
		}
		if t.State == Skipped {
			news = append(news, News{Node: t.Name, Message: fmt.Sprintf("%s skips %s: %s", upgrade, t.Name, t.Detail)})
		}
		if t.State == Failed {
			news = append(news, News{Node: t.Name, Message: t.Name + " " + t.Detail, Trouble: true})
		}
	}
	if end := r.end(); end != "" && (began || end != old.end()) {
		news = append(news, News{Message: upgrade + " " + end, Trouble: r.Stopped != "" && r.Stopped != Cancelled})
	}
	return news
}

// end says how the rollout has ended, if it has.
func (r Rollout) end() string {
	switch {
	case r.Stopped == Cancelled:
		return "was cancelled"
	case r.Stopped != "":
		return "has stopped"
	case !slices.ContainsFunc(r.Targets, Target.Open):
		return "is done"
	}
	return ""
}
