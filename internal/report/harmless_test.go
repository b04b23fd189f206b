package report_test

import (
	"strings"
	"testing"

	"yourplatform.com/orca/internal/report"
)

func TestNoTextSteers(t *testing.T) {
	for text, want := range map[string]string{
		"a\x1b[2Jb\x1b[8m":          "a\ufffd[2Jb\ufffd[8m",
		"a\r\nb\rc\u009b\u202e":     "a\nb\ufffdc\ufffd\ufffd",
		"a\n  ::error file=x::b":    "a\n  \\::error file=x::b",
		"a ##[error]b ##vso[task]c": `a ##\[error]b ##vso\[task]c`,
		"::1\tlocalhost\na::b::c":   "::1\tlocalhost\na::b::c",
	} {
		for _, color := range []bool{false, true} {
			expect(t, report.Printer{Color: color}, func(p report.Printer) { p.Printf("%s", text) }, want)
		}
	}
	expect(t, report.Printer{}, func(p report.Printer) { _ = report.JSON(p, "##[a]\u009b") }, `"##\u005ba]\u009b"`+"\n")
}

func TestBriefKeepsTheHint(t *testing.T) {
	if got := report.Brief(strings.Repeat("x", 5000) + "\nhint"); got != strings.Repeat("x", 4000)+" [cut]\nhint" {
		t.Errorf("got %d bytes", len(got))
	}
}
