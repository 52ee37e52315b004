package change

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/builtin/images/imageapi"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// survey is what "rove image list -o json" prints. Fields are only ever added.
type survey struct {
	Images     []spread `json:"images"`
	Unanswered []string `json:"unanswered"`
}

// spread is an image, and how each node that answered stands with it.
type spread struct {
	Name          string         `json:"name"`
	Digest        cluster.Digest `json:"digest"`
	Size          int64          `json:"size"`
	Architectures []string       `json:"architectures"`
	Nodes         []holder       `json:"nodes"`
}

type holder struct {
	Name    string         `json:"name"`
	State   imageapi.State `json:"state"`
	Fetched int64          `json:"fetched,omitempty"`
	Error   string         `json:"error,omitempty"`
}

// The states that no node says of itself.
const (
	// unheard is a node whose cluster state does not list the image.
	unheard imageapi.State = "not-listed"
	// unable is one that is up and cannot say, as with an older rove or no containerd.
	unable imageapi.State = "unable"
)

// surveyor returns what asks every node about these images.
func surveyor(server wire.Opener, images []cluster.Image) func(context.Context) (survey, error) {
	return func(ctx context.Context) (survey, error) {
		nodes, err := remote.ListNodes.Call(ctx, server, wire.None{})
		if err != nil {
			return survey{}, err
		}
		return tally(images, remote.AskEach(ctx, server, nodes, 30*time.Second, imageapi.Holdings, wire.None{})), nil
	}
}

func tally(images []cluster.Image, answers []remote.Answer[[]imageapi.Holding]) survey {
	s := survey{Images: []spread{}, Unanswered: []string{}}
	for _, image := range images {
		s.Images = append(s.Images, spread{image.Name, image.Root.Digest, image.Size, image.Architectures, []holder{}})
	}
	for _, a := range answers {
		if _, refused := errors.AsType[wire.Refusal](a.Err); a.Err != nil && (!refused || !a.Node.Reached) {
			s.Unanswered = append(s.Unanswered, a.Node.Name)
			continue
		}
		for i, image := range s.Images {
			node := holder{Name: a.Node.Name, State: unheard}
			if a.Err != nil {
				node = holder{Name: a.Node.Name, State: unable, Error: a.Err.Error()}
			}
			for _, h := range a.Response {
				if h.Name == image.Name && h.Digest == image.Digest {
					node = holder{a.Node.Name, h.State, h.Fetched, h.Error}
				}
			}
			s.Images[i].Nodes = append(s.Images[i].Nodes, node)
		}
	}
	return s
}

// named returns the nodes that are in one of these states with any image.
func (s survey) named(states ...imageapi.State) (names []string) {
	for _, image := range s.Images {
		for _, n := range image.Nodes {
			if slices.Contains(states, n.State) && !slices.Contains(names, n.Name) {
				names = append(names, n.Name)
			}
		}
	}
	return names
}

func (s survey) holders() []string {
	return s.named(imageapi.Present, imageapi.Fetching, imageapi.Failed, imageapi.OtherArchitecture, imageapi.Deleting)
}

func (s survey) verdict() error {
	if len(s.named(imageapi.Failed, unheard, unable)) > 0 {
		return command.ErrReported
	}
	return nil
}

func (h holder) describe() string {
	switch h.State {
	case imageapi.Fetching:
		return strings.TrimSuffix("fetching, "+amount(h.Fetched), ", "+amount(0))
	case imageapi.Failed:
		return "failed, and keeps trying: " + plain(h.Error)
	case imageapi.OtherArchitecture:
		return "it is not for this node's architecture"
	case unable:
		return "cannot take it now: " + plain(h.Error)
	case unheard:
		return "has not heard of it"
	default:
		return plain(string(h.State))
	}
}

func (s survey) print(cmd *cobra.Command, asJSON bool) error {
	if asJSON {
		return command.PrintJSON(cmd, s)
	}
	out := cmd.OutOrStdout()
	rows := [][]string{{"IMAGE", "DIGEST", "SIZE", "ARCHITECTURES", "NODES"}}
	var notes []string
	for _, image := range s.Images {
		present := 0
		for _, n := range image.Nodes {
			if n.State == imageapi.Present {
				present++
			} else {
				notes = append(notes, fmt.Sprintf("%s on %s: %s", image.Name, n.Name, n.describe()))
			}
		}
		nodes := fmt.Sprintf("%d of %d", present, len(image.Nodes)+len(s.Unanswered))
		rows = append(rows, []string{image.Name, image.Digest.Short(), amount(image.Size), plain(strings.Join(image.Architectures, ",")), nodes})
	}
	err := command.PrintTable(out, rows)
	for _, note := range notes {
		fmt.Fprintln(out, note)
	}
	s.printUnanswered(out)
	return err
}

func (s survey) printUnanswered(out io.Writer) {
	if len(s.Unanswered) > 0 {
		fmt.Fprintf(out, "Did not answer, and will follow when back: %s\n", strings.Join(s.Unanswered, ", "))
	}
}

// failingFor is how long a command waits for nodes that make no progress. They keep trying by themselves.
const failingFor = 30 * time.Second

// spreadWatcher shows images on their way.
type spreadWatcher struct {
	p *progress
	// moved is when a node was last fetching.
	moved time.Time
}

func (w *spreadWatcher) arrived(s survey) bool {
	for _, image := range s.Images {
		for _, n := range image.Nodes {
			if n.State != unheard {
				w.p.state(image.Name+n.Name, "%s on %s: %s", image.Name, n.Name, n.describe())
			}
		}
	}
	fetching := len(s.named(imageapi.Fetching)) > 0
	if fetching || w.moved.IsZero() {
		w.moved = time.Now()
	}
	return !fetching && (s.verdict() == nil || time.Since(w.moved) > failingFor)
}
