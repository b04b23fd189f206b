package report

import (
	"fmt"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// Snapshots prints one line for each.
func (p Printer) Snapshots(all []resource.Snapshot) {
	rows := [][]string{{"ID", "TAKEN (UTC)", "SERVICE", "METHOD", "SIZE", ""}}
	notes := map[resource.Reason]string{resource.Replaced: "replaced by a restore", resource.Carried: "saved before a rebuild"}
	for _, s := range all {
		taken, size := s.Time.UTC().Format(time.DateTime), resource.Memory(s.Bytes).Rounded()
		rows = append(rows, []string{fmt.Sprintf("%.8s", s.ID), taken, s.Service, string(s.Method), size, notes[s.Reason]})
	}
	p.Table(rows)
}

func (p Printer) backups(all []resource.BackupStatus, remarks *resource.Diff) {
	rows := [][]string{{"BACKUP", "VM", "METHOD", "AGE", "SIZE", "NEXT (UTC)"}}
	for _, b := range all {
		old, size := "none", "-"
		if b.Newest != nil {
			old, size = age(time.Since(b.Newest.Time)), resource.Memory(b.Newest.Bytes).Rounded()
		}
		rows = append(rows, []string{b.Service, b.VM, string(b.Method), old, size, minute(b.Next)})
		for _, problem := range b.Problems {
			remarks.Noticef(resource.KindBackup.Address(b.Service), "%s", problem)
		}
	}
	if len(all) > 0 {
		p.Printf("\n")
		p.Table(rows)
	}
}
