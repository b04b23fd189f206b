// Package schedule reads cron expressions, and spells them for systemd.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // so that a tree is as valid on one machine as on another

	cron "github.com/netresearch/go-cron"

	"yourplatform.com/orca/internal/resource"
)

// ErrZone is the error of a schedule whose time zone is unknown.
var ErrZone = errors.New("there is no such time zone")

// A Times is the times at which a schedule fires.
type Times struct{ spec *cron.SpecSchedule }

// Parse reads five fields, or a word such as @daily. It refuses a schedule that never fires.
func Parse(s resource.Schedule) (Times, error) {
	zone, err := time.LoadLocation(s.Zone)
	if err != nil || s.Zone == "" || s.Zone == "Local" {
		return Times{}, ErrZone
	}
	if strings.Contains(s.Cron, "TZ=") {
		return Times{}, errors.New("the time zone has a key of its own")
	}
	const syntax = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom
	parsed, err := cron.MustNewParser(syntax).Parse(s.Cron)
	if err != nil {
		return Times{}, err
	}
	spec, isCalendar := parsed.(*cron.SpecSchedule)
	if !isCalendar {
		return Times{}, errors.New("it names no times of the day")
	}
	// systemd passes over a time that the clocks skip. 29 February is a Monday every 28 years.
	spec.Location, spec.DSTSkip, spec.MaxSearchYears = zone, true, 28
	if spec.Next(time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Times{}, errors.New("there is no such day")
	}
	return Times{spec}, nil
}

// Next returns the first time after t.
func (t Times) Next(after time.Time) time.Time { return t.spec.Next(after).UTC() }

// Calendar returns the values of OnCalendar. Where cron is given both a day of the month and
// a day of the week it takes either, and systemd only both; so each then gets a value of its own.
func (t Times) Calendar() []string {
	s := t.spec
	number := func(i int) string { return fmt.Sprintf("%02d", i) }
	weekdays := members(s.Dow, 0, 6, func(i int) string { return time.Weekday(i).String()[:3] })
	days := members(s.Dom, 1, 31, number)
	at := func(weekdays, days string) string {
		text := fmt.Sprintf("%s *-%s-%s %s:%s:00 %s",
			weekdays, members(s.Month, 1, 12, number), days, members(s.Hour, 0, 23, number), members(s.Minute, 0, 59, number), s.Location)
		return strings.TrimPrefix(text, "* ")
	}
	const wildcard = 1 << 63 // the library's mark for a field that is only *
	if (s.Dom|s.Dow)&wildcard == 0 {
		return []string{at("*", days), at(weekdays, "*")}
	}
	return []string{at(weekdays, days)}
}

// members lists a set of bits, or returns "*" for all.
func members(bits uint64, least, most int, name func(int) string) string {
	var names []string
	for i := least; i <= most; i++ {
		if bits&(1<<i) != 0 {
			names = append(names, name(i))
		}
	}
	if len(names) > most-least {
		return "*"
	}
	return strings.Join(names, ",")
}
