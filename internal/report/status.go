package report

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"yourplatform.com/orca/internal/resource"
)

// Table prints rows in columns, the first row being the headings. On a terminal
// the last column wraps.
func (p Printer) Table(rows [][]string) {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = strings.Join(strings.Fields(harmless(row[i])), " ")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
	for i, line := range strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n") {
		line = strings.TrimRight(line, " ")
		last := rows[i][len(rows[i])-1]
		if lead := strings.TrimSuffix(line, last); i == 0 {
			p.Printf("%s\n", p.paint(bold, line))
		} else {
			width := utf8.RuneCountInString(lead)
			p.paragraph(lead, width, width, last)
		}
	}
}

var longDigest = regexp.MustCompile(`@sha256:([0-9a-f]{12})[0-9a-f]+$`)

// Status prints tables of VMs, disks and services.
func (p Printer) Status(status resource.Status) {
	p.Printf("Environment %s, cluster %s\n", p.paint(bold, harmless(status.Env)), harmless(status.Cluster))
	if len(status.VMs) > 0 {
		rows := [][]string{{"VM", "STATE", "FLAVOR", "PRIVATE", "PUBLIC", "MEMORY", ""}}
		for _, vm := range status.VMs {
			memory := vm.Allotted.Rounded()
			if vm.Memory > 0 {
				memory += " of " + vm.Memory.Rounded()
			}
			private := cmp.Or(vm.PrivateIP, "-")
			public := cmp.Or(vm.PublicIP, "-")
			rows = append(rows, []string{vm.Name, vm.State, vm.Flavor, private, public, memory, vm.Fault})
		}
		p.Printf("\n")
		p.Table(rows)
	}
	p.disks(status.VMs)
	// What is wrong goes below the table, which would not fit a terminal with it.
	var remarks resource.Diff
	for _, vm := range status.VMs {
		if vm.DisksUnknown != "" {
			remarks.Noticef(resource.KindVM.Address(vm.Name), "its disks could not be read: %s", vm.DisksUnknown)
		}
	}
	rows := [][]string{{"SERVICE", "VM", "REPLICAS", "HEALTH", "IMAGE"}}
	for _, s := range status.Services {
		replicas := fmt.Sprintf("%d/%d", s.Running, s.Desired)
		shortImage := longDigest.ReplaceAllString(s.Image, "@$1")
		rows = append(rows, []string{s.Name, cmp.Or(s.VM, "-"), replicas, s.Health, shortImage})
		if s.LastFailure != nil {
			remarks.Noticef(resource.KindService.Address(s.Name), "last failure: %s", s.LastFailure)
		}
		for _, c := range s.Certificates {
			if c.Problem != "" {
				remarks.Noticef(resource.KindService.Address(s.Name), "%s %s", c.Domain, c.Problem)
			}
		}
		if s.Note != "" {
			remarks.Noticef(resource.KindService.Address(s.Name), "%s", s.Note)
		}
	}
	if len(rows) > 1 {
		p.Printf("\n")
		p.Table(rows)
	}
	p.jobs(status.Jobs, &remarks)
	p.backups(status.Backups, &remarks)
	p.Notices("Notices", remarks.Notices)
}

func (p Printer) jobs(jobs []resource.JobStatus, remarks *resource.Diff) {
	rows := [][]string{{"JOB", "VM", "LAST RUN (UTC)", "RESULT", "NEXT (UTC)", "RUNS"}}
	for _, j := range jobs {
		last, result := "-", "-"
		if j.Last != nil {
			last, result = minute(j.Last.Started), j.Last.String()
		}
		rows = append(rows, []string{j.Name, cmp.Or(j.VM, "-"), last, result, minute(j.Next), j.Trigger})
		for _, remark := range []string{j.Problem, j.Note} {
			if remark != "" {
				remarks.Noticef(resource.KindJob.Address(j.Name), "%s", remark)
			}
		}
	}
	if len(jobs) > 0 {
		p.Printf("\n")
		p.Table(rows)
	}
}

func minute(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format("2006-01-02 15:04")
}
