package render_test

import (
	"fmt"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/diag"
)

// repeat joins n copies of a format, each with its number.
func repeat(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i+1)
	}
	return out.String()
}

func TestWhatMultipliesHasALimit(t *testing.T) {
	large := strings.Repeat("x", 3<<20)
	services := repeat(200, "[[service]]\nname = 's%d'\nplacement.node = 'edge'\n")
	addresses := "[" + repeat(200, "'10.9.0.%d',") + "]"
	for name, added := range map[string]additions{
		"variables": {overlay: "vars.v = '" + large + "'", web: repeat(200, "env.A%d = '${var.v}'\n")},
		"defaults":  {overlay: "defaults.env.A = '" + large + "'", "manifests/edge/many.toml": services},
		"sources":   {overlay: "[ssh]", "big": large, web: repeat(200, "files.'/x%d'.source = 'big'\n")},
		"replicas":  {web: "replicas = 2000000000"},
		"routes":    {db: "domains = [" + repeat(2000, "'d%d.test',") + "]\nroutes = [" + repeat(2000, "'/%d',") + "]"},
		"firewall": {data: "[vm.firewall.x]\naction = 'deny'\nports = [" + repeat(200, "%d,") + "]\n" +
			"source = " + addresses + "\ndestination = " + addresses},
	} {
		t.Run(name, func(t *testing.T) {
			_, problems := renderWith(t, added)
			got := strings.Join(describe(problems), "\n")
			if problems.Count(diag.Error) != 1 || !strings.Contains(got, "error: here the environment grows past 128 MiB") {
				t.Errorf("got %.500s", got)
			}
		})
	}
}

func TestOnlyTheFirstUnknownNamesGetASuggestion(t *testing.T) {
	_, problems := renderWith(t, additions{web: "depends_on = [" + repeat(60, "'missing-%d',") + "]"})
	if len(problems) != 60 || problems[0].Hint != "Choose from db, web." || problems[59].Hint != "Check the spelling." {
		t.Errorf("got %d problems, from %+v to %+v", len(problems), problems[0], problems[len(problems)-1])
	}
}
