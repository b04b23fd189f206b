package report

import (
	"testing"

	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/resource"
)

func TestTheServicesOfARun(t *testing.T) {
	for want, addresses := range map[string][]resource.Address{
		"":                         {"vm/a"},
		"job/migrate, api":         {"secret/KEY", "job/migrate", "service/api"},
		"a, b, c, d, e and 2 more": {"service/a", "service/b", "service/c", "service/d", "service/e", "service/f", "service/g"},
	} {
		var run ledger.Run
		for _, a := range addresses {
			run.Changes = append(run.Changes, resource.Change{Address: a})
		}
		if got := services(&run); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
