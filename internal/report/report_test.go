package report_test

import (
	"strings"
	"testing"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
)

// expect compares what print writes with want, whose first line break is only there for the layout.
func expect(t *testing.T, p report.Printer, show func(report.Printer), want string) {
	t.Helper()
	var out strings.Builder
	p.W = &out
	show(p)
	if want := strings.TrimPrefix(want, "\n"); out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}

func TestResults(t *testing.T) {
	done := apply.Result{Address: "vm/edge", Status: apply.Done}
	mixed := []apply.Result{
		done,
		{Address: "service/db", Status: apply.Failed, Reason: "it is not healthy\nRead its log."},
		{Address: "service/api", Status: apply.NotTried, Reason: "service/db failed"},
		{Address: "service/job", Status: apply.NotTried, Reason: "interrupted"},
		{Address: "service/web", Status: apply.NotTried, Reason: "service/db failed"},
	}
	for _, tt := range []struct {
		name    string
		width   int
		results []apply.Result
		want    string
	}{
		{"none", 0, nil, "\n\nApplied 0 changes.\n"},
		{"one", 0, []apply.Result{done}, "\n\nApplied 1 change.\n"},
		{"grouped by reason", 0, mixed, `

Done
  vm/edge

Failed
  service/db: it is not healthy
      Read its log.

Not tried
  service/api, service/web: service/db failed
  service/job: interrupted

1 done, 1 failed, 3 not tried.
`},
		{"narrow", 24, mixed[1:2], `

Failed
  service/db: it is not
      healthy
      Read its log.

0 done, 1 failed, 0 not tried.
`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			expect(t, report.Printer{Width: tt.width}, func(p report.Printer) { p.Results(tt.results) }, tt.want)
		})
	}
}

func TestStatus(t *testing.T) {
	vms := []resource.VMStatus{
		{Name: "edge", State: "running", Flavor: "s", PrivateIP: "10.0.1.10", PublicIP: "192.0.2.1", Memory: 2 << 30, Allotted: 512 << 20},
		{Name: "data", State: "error", Flavor: "s", Allotted: 1 << 30, Fault: "no valid\nhost"},
	}
	services := []resource.ServiceStatus{
		{Name: "web", VM: "edge", Running: 2, Desired: 2, Health: "healthy", Image: "web@sha256:" + strings.Repeat("ab", 32),
			Certificates: []resource.Certificate{{Domain: "a.test"}, {Domain: "b.test", Problem: "has expired"}}},
		{Name: "db", Desired: 1, Health: "down", Image: "db:1", LastFailure: &resource.Failure{Reason: "crashed", ExitCode: new(137)}},
	}
	for _, tt := range []struct {
		name   string
		status resource.Status
		want   string
	}{
		{"empty", resource.Status{}, ""},
		{"VMs", resource.Status{VMs: vms}, `
VM    STATE    FLAVOR  PRIVATE    PUBLIC     MEMORY
edge  running  s       10.0.1.10  192.0.2.1  512 MiB of 2 GiB
data  error    s       -          -          1 GiB             no valid host
`},
		{"services", resource.Status{Services: services}, `
SERVICE  VM    REPLICAS  HEALTH   IMAGE
web      edge  2/2       healthy  web@abababababab
db       -     0/1       down     db:1

Notices
  service/web: b.test has expired
  service/db: last failure: crashed, exit code 137
`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			tt.status.Env, tt.status.Cluster = "prod", "shop"
			expect(t, report.Printer{}, func(p report.Printer) { p.Status(tt.status) }, heading+tt.want)
		})
	}
}

func TestTableWrapsItsLastColumn(t *testing.T) {
	rows := [][]string{{"ID", "NOTE"}, {"1", "one two three four"}}
	expect(t, report.Printer{Width: 14}, func(p report.Printer) { p.Table(rows) }, `
ID  NOTE
1   one two
    three four
`)
}

func TestProblems(t *testing.T) {
	at := diag.Pos{File: "a.toml", Line: 3, Column: 7}
	unknown := diag.Problem{Pos: at, Severity: diag.Error, Summary: "unknown key prot", Hint: "Did you mean port?"}
	for _, tt := range []struct {
		name    string
		printer report.Printer
		problem diag.Problem
		want    string
	}{
		{"with a hint", report.Printer{}, unknown, "a.toml:3:7: error: unknown key prot\n  Did you mean port?\n"},
		{"narrow", report.Printer{Width: 30}, unknown, "a.toml:3:7: error: unknown key\n  prot\n  Did you mean port?\n"},
		{
			"colour takes no room", report.Printer{Width: 30, Color: true}, unknown,
			"\x1b[1ma.toml:3:7:\x1b[0m \x1b[31merror:\x1b[0m unknown key\n  prot\n  Did you mean port?\n",
		},
		{
			"in some environments", report.Printer{},
			diag.Problem{Pos: at, Severity: diag.Warning, Summary: "odd", Envs: []string{"a", "b"}},
			"a.toml:3:7: warning: odd (in a, b)\n",
		},
		{
			"control characters", report.Printer{}, diag.Problem{Pos: at, Severity: diag.Note, Summary: "a\x1b[2J\rb"},
			"a.toml:3:7: note: a\ufffd[2J\ufffdb\n",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			expect(t, tt.printer, func(p report.Printer) { p.Problems(diag.List{&tt.problem}) }, tt.want)
		})
	}
}

func TestAnnotations(t *testing.T) {
	problems := diag.List{
		{Pos: diag.Start("a,b:c.toml"), Severity: diag.Error, Summary: "over 100%", Hint: "Lower it."},
		{Pos: diag.Start("d.toml"), Severity: diag.Note, Summary: "odd", Hint: "Look."},
	}
	expect(t, report.Printer{}, func(p report.Printer) { p.Annotations(problems, "infra") }, `
::error file=infra/a%2Cb%3Ac.toml,line=1,col=1::over 100%25%0ALower it.
::notice file=infra/d.toml,line=1,col=1::odd%0ALook.
`)
}
