package backup

import (
	"testing"
	"time"

	"yourplatform.com/orca/internal/resource"
)

func TestOverdue(t *testing.T) {
	last := time.Date(2027, 1, 1, 2, 0, 5, 0, time.UTC) // a Friday
	for _, c := range []struct {
		cron    string
		later   time.Duration
		overdue bool
	}{
		{"0 2 * * *", 29 * time.Hour, false}, {"0 2 * * *", 31 * time.Hour, true},
		{"@hourly", 119 * time.Minute, false}, {"@hourly", 121 * time.Minute, true},
		{"0 2 * * 1-5", 77 * time.Hour, false}, {"0 2 * * 1-5", 79 * time.Hour, true},
	} {
		if got := isOverdue(resource.Schedule{Cron: c.cron, Zone: "UTC"}, last, last.Add(c.later)); got != c.overdue {
			t.Errorf("on %q, %s after the last: overdue is %t", c.cron, c.later, got)
		}
	}
}
