package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// Service prints all that is known of one service, and then of each of its containers.
func (p Printer) Service(s resource.ServiceStatus, now time.Time) {
	p.Printf("%s\n", p.paint(bold, harmless(string(resource.KindService.Address(s.Name)))))
	if s.Health == "unknown" {
		p.fact("State", "not known to orca without the controller")
	} else {
		p.fact("State", fmt.Sprintf("%s, %d of %s", s.Health, s.Running, Count(s.Desired, "replica")))
	}
	p.fact("VM", s.VM)
	p.fact("Image", s.Image)
	if s.LastFailure != nil {
		p.fact("Last failure", s.LastFailure.String())
	}
	if c := s.LastChange; c != nil {
		p.fact("Last change", fmt.Sprintf("%s by %s, %s (run %d, %s)", c.Command, c.Who, moment(c.At, now), c.Run, c.Result))
	}
	for _, c := range s.Certificates {
		if c.Problem != "" {
			p.fact("Certificate", c.Domain+" "+c.Problem)
		} else {
			p.fact("Certificate", fmt.Sprintf("%s, until %s, from %s", c.Domain, c.Expires.UTC().Format(time.DateOnly), c.Issuer))
		}
	}
	p.fact("Note", s.Note)
	for _, c := range s.Containers {
		p.container(c, now)
	}
}

func (p Printer) container(c resource.ContainerStatus, now time.Time) {
	p.Printf("\n%s\n", p.paint(bold, harmless(c.Name+" on "+c.VM)))
	if c.State == "running" {
		p.fact("State", fmt.Sprintf("running for %s, since %s", age(now.Sub(c.Started)), c.Started.UTC().Format(minuteUTC)))
	} else {
		p.fact("State", c.State)
	}
	p.fact("Restarts", strconv.Itoa(c.Restarts))
	p.fact("Last exit", lastExit(c.LastExit, now))
	switch {
	case c.Use != nil:
		memory := c.Use.Memory.Rounded() + ", with no limit"
		if c.MemoryLimit > 0 {
			memory = fmt.Sprintf("%s of %s (%d%%)", c.Use.Memory.Rounded(), c.MemoryLimit.Rounded(), 100*c.Use.Memory/c.MemoryLimit)
		}
		p.fact("Memory", memory)
		p.fact("CPU", fmt.Sprintf("%.1f%% of one core", c.Use.CPUPercent))
	case c.State == "running":
		p.fact("Memory", "Docker has no figures")
	case c.MemoryLimit > 0:
		p.fact("Memory", "limited to "+c.MemoryLimit.Rounded())
	}
	p.fact("Digest", c.Digest)
}

// fact prints a line, unless there is nothing to say.
func (p Printer) fact(label, text string) {
	const indent = 16
	if text != "" {
		p.paragraph(fmt.Sprintf("  %-*s", indent-2, label), indent, indent, text)
	}
}

func lastExit(e *resource.Exit, now time.Time) string {
	switch {
	case e == nil:
		return "none"
	case e.Code == nil:
		return moment(e.At, now) + "; Docker no longer knows how"
	case e.OutOfMemory != nil && *e.OutOfMemory:
		return fmt.Sprintf("code %d, out of memory, %s", *e.Code, moment(e.At, now))
	}
	return fmt.Sprintf("code %d, %s", *e.Code, moment(e.At, now))
}

const minuteUTC = "2006-01-02 15:04 UTC"

func moment(t, now time.Time) string {
	return fmt.Sprintf("%s ago at %s", age(now.Sub(t)), t.UTC().Format(minuteUTC))
}

// age returns a duration in its two largest units, or in seconds.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
	}
	return max(d, 0).Truncate(time.Second).String()
}

// disks prints a table of the disks that have been read, if there are any.
func (p Printer) disks(vms []resource.VMStatus) {
	rows := [][]string{{"VM", "DISK", "PATH", "USED"}}
	for _, vm := range vms {
		for _, d := range vm.Disks {
			used := "not mounted"
			if d.Mounted {
				used = fmt.Sprintf("%s of %s (%d%%)", d.Used.Rounded(), (d.Used + d.Free).Rounded(), d.Percent())
			}
			rows = append(rows, []string{vm.Name, cmp.Or(d.Volume, "root"), d.Path, used})
		}
	}
	if len(rows) > 1 {
		p.Printf("\n")
		p.Table(rows)
	}
}
