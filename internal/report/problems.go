package report

import (
	"fmt"
	"path"
	"strings"

	"yourplatform.com/orca/internal/diag"
)

// Problems prints each problem as a compiler would, then the way forward.
func (p Printer) Problems(problems diag.List) {
	for _, problem := range problems {
		colour := map[diag.Severity]style{diag.Error: red, diag.Warning: yellow, diag.Note: cyan}[problem.Severity]
		severity := p.paint(colour, string(problem.Severity)+":")
		place := fmt.Sprintf("%s:%d:%d:", value(problem.File), problem.Line, problem.Column)
		text := summary(problem) + "\n" + p.advice(problem.Hint)
		p.paragraph(p.paint(bold, place)+" "+severity+" ", len(place)+len(problem.Severity)+3, 2, text)
	}
}

func summary(problem *diag.Problem) string {
	if len(problem.Envs) == 0 {
		return problem.Summary
	}
	return fmt.Sprintf("%s (in %s)", problem.Summary, strings.Join(problem.Envs, ", "))
}

// Annotations prints problems as the workflow commands of GitHub and Gitea
// Actions. folder leads from the repository's root to the tree's.
func (p Printer) Annotations(problems diag.List, folder string) {
	message := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	for _, problem := range problems {
		command := string(problem.Severity)
		if problem.Severity == diag.Note {
			command = "notice"
		}
		line := fmt.Sprintf("::%s file=%s,line=%d,col=%d::%s\n", command, property.Replace(path.Join(folder, problem.File)),
			problem.Line, problem.Column, message.Replace(summary(problem)+"\n"+problem.Hint))
		p.write(harmless(line))
	}
}
