package apply

import (
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/survey"
)

// A Result is how one change ended, as plain data.
type Result struct {
	Address resource.Address `json:"address"`
	Action  resource.Action  `json:"action"`
	Status  Status           `json:"status"`
	Reason  string           `json:"reason,omitempty"`
}

// resultsOf returns the result of each change, with secrets hidden by redact.
func resultsOf(outcomes []Outcome, redact func(string) string) []Result {
	results := []Result{}
	for _, o := range outcomes {
		var reason string
		if o.Err != nil {
			reason = redact(o.Err.Error())
		}
		for _, c := range o.Changes {
			results = append(results, Result{c.Address, c.Action, o.Status, reason})
		}
	}
	return results
}

// With returns the results that have the status.
func With(results []Result, status Status) []Result {
	return slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Status != status })
}

// Tally counts results by their status.
func Tally(results []Result) string {
	count := func(status Status) int { return len(With(results, status)) }
	return fmt.Sprintf("%d done, %d failed, %d not tried", count(Done), count(Failed), count(NotTried))
}

// extend brings the report's plan up to date with that of a later round. It returns
// the changes that have not been shown as they are now, and the addresses of those
// of them that were no forecast.
func (r *Report) extend(later *plan.Plan, found *survey.Survey) (news *plan.Plan, surprises []resource.Address) {
	shown, tried := byAddress(r.Changes), r.tried()
	news = later.Part(func(c resource.Change) bool {
		was, known := shown[c.Address]
		return !known || !plan.Foresaw(was, c)
	})
	news.Notices = nil
	for _, c := range news.Changes {
		if !shown[c.Address].Forecast {
			surprises = append(surprises, c.Address)
		}
	}
	now, replaced := byAddress(later.Changes), byAddress(news.Changes)
	r.Plan = r.Part(func(c resource.Change) bool {
		_, due := now[c.Address]
		_, outdated := replaced[c.Address]
		// A change in what has not been read may yet come back.
		unread := found.Of(c.Address.Kind()).State != resource.Up || found.Withheld[c.Address] != ""
		return tried[c.Address] || !outdated && (due || unread)
	})
	r.Changes, r.Left = append(r.Changes, news.Changes...), later.Left
	return news, surprises
}

func byAddress(changes []resource.Change) map[resource.Address]resource.Change {
	index := make(map[resource.Address]resource.Change, len(changes))
	for _, c := range changes {
		index[c.Address] = c
	}
	return index
}

func (r *Report) tried() map[resource.Address]bool {
	tried := make(map[resource.Address]bool, len(r.Results))
	for _, result := range r.Results {
		tried[result.Address] = true
	}
	return tried
}

// withUntried gives each change a result, if anything has been tried.
func (r *Report) withUntried() *Report {
	if r == nil || len(r.Results) == 0 {
		return r
	}
	tried := r.tried()
	for _, c := range r.Changes {
		if !tried[c.Address] {
			r.Results = append(r.Results, Result{c.Address, c.Action, NotTried, "the run ended before its turn"})
		}
	}
	return r
}
