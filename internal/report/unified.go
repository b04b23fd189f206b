package report

import "strings"

// Unified prints the unified diff of one file.
func (p Printer) Unified(diff string) {
	styles := map[byte]style{'+': green, '-': red, '@': cyan}
	for i, line := range strings.Split(strings.TrimSuffix(harmless(diff), "\n"), "\n") {
		if i < 2 {
			line = p.paint(bold, line)
		} else if s, ok := styles[line[0]]; ok {
			line = p.paint(s, line)
		}
		p.Printf("%s\n", line)
	}
}
