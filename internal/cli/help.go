package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// headingAnnotation names the heading that a flag is listed under.
const headingAnnotation = "heading"

// groupFlagsInHelp has every help page list its flags under their headings.
func groupFlagsInHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "groupedFlags .LocalFlags", 1))
}

// groupedFlags lists the flags that have no heading, and then the others, in the order of their declaration.
func groupedFlags(flags *pflag.FlagSet) string {
	var headings []string
	groups := map[string]*pflag.FlagSet{"": unsortedFlags()}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		heading := strings.Join(flag.Annotations[headingAnnotation], "")
		if groups[heading] == nil {
			groups[heading] = unsortedFlags()
			headings = append(headings, heading)
		}
		groups[heading].AddFlag(flag)
	})

	var page strings.Builder
	page.WriteString(groups[""].FlagUsages())
	for _, heading := range headings {
		fmt.Fprintf(&page, "\n%s:\n%s", heading, groups[heading].FlagUsages())
	}
	return page.String()
}

func unsortedFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	return flags
}
