package schedule

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/resource"
)

func TestCalendar(t *testing.T) {
	for expression, want := range map[string]string{
		"30 2 * * 1-5":     "Mon,Tue,Wed,Thu,Fri *-*-* 02:30:00 UTC",
		"*/15 * * * *":     "*-*-* *:00,15,30,45:00 UTC",
		"@daily":           "*-*-* 00:00:00 UTC",
		"@weekly":          "Sun *-*-* 00:00:00 UTC",
		"@yearly":          "*-01-01 00:00:00 UTC",
		"0 0 * * 7":        "Sun *-*-* 00:00:00 UTC",
		"0 0 * * 6-7":      "Sun,Sat *-*-* 00:00:00 UTC",
		"0 4 1 JAN,jul *":  "*-01,07-01 04:00:00 UTC",
		"0 0 29 2 *":       "*-02-29 00:00:00 UTC",
		"0 0 13 * fri":     "*-*-13 00:00:00 UTC; Fri *-*-* 00:00:00 UTC",
		"0 0 */10 * mon":   "*-*-01,11,21,31 00:00:00 UTC; Mon *-*-* 00:00:00 UTC",
		" 0  0\t* * * ":    "*-*-* 00:00:00 UTC",
		"0 0 30 2 *":       "",
		"0 0 31 4,6 *":     "",
		"60 0 * * *":       "",
		"0 0 * *":          "",
		"0 0 0 * * *":      "",
		"@reboot":          "",
		"@every 5m":        "",
		"@manual":          "",
		"0 0 L * *":        "",
		"H 0 * * *":        "",
		"TZ=UTC 0 0 * * *": "",
		"":                 "",
	} {
		var got string
		times, err := Parse(resource.Schedule{Cron: expression, Zone: "UTC"})
		if err == nil {
			got = strings.Join(times.Calendar(), "; ")
		}
		if got != want {
			t.Errorf("%q gives %q (%v), want %q", expression, got, err, want)
		}
	}
}

func TestSystemdFiresWhenCronWould(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("there is no systemd-analyze")
	}
	field := func(t *rapid.T, least, most int) string {
		from := rapid.IntRange(least, most).Draw(t, "from")
		to, step := rapid.IntRange(from, most).Draw(t, "to"), rapid.IntRange(1, 3).Draw(t, "step")
		forms := []string{"*", fmt.Sprint(from), fmt.Sprint(from, "-", to), fmt.Sprint(from, ",", to), fmt.Sprint("*/", step)}
		return rapid.SampledFrom(forms).Draw(t, "form")
	}
	elapse := regexp.MustCompile(`(?:Next elapse|in UTC\)): \w+ (\S+ \S+) UTC`)
	rapid.Check(t, func(t *rapid.T) {
		s := resource.Schedule{
			Cron: strings.Join([]string{field(t, 0, 59), field(t, 0, 23), field(t, 1, 28), field(t, 1, 12), field(t, 0, 7)}, " "),
			Zone: rapid.SampledFrom([]string{"UTC", "Europe/Berlin", "Asia/Kolkata"}).Draw(t, "zone"),
		}
		times, err := Parse(s)
		if err != nil {
			t.Fatalf("%s: %v", s, err)
		}
		base := time.Date(2027, 3, rapid.IntRange(1, 31).Draw(t, "day"), 12, 0, 30, 0, time.UTC)
		cmd := exec.Command("systemd-analyze",
			append([]string{"calendar", fmt.Sprint("--base-time=@", base.Unix())}, times.Calendar()...)...)
		cmd.Env = []string{"TZ=UTC"}
		out, err := cmd.CombinedOutput()
		var next []string
		for _, m := range elapse.FindAllStringSubmatch(string(out), -1) {
			next = append(next, m[1])
		}
		if want := times.Next(base).Format(time.DateTime); err != nil || len(next) == 0 || slices.Min(next) != want {
			t.Fatalf("%s next fires at %s, but systemd says (%v):\n%s", s, want, err, out)
		}
	})
}
