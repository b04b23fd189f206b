package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/survey"
)

type (
	changes   = []resource.Change
	addresses = []resource.Address
	assets    = []resource.Asset
)

// A scene is a survey of machines, hosts over those, apps on the hosts, and names on app/ns.
type scene struct {
	changes   changes
	claims    []resource.Claim
	obstacles []resource.Obstacle
	states    map[string]resource.State
	found     resource.Found
	options   resource.Options
}

func (s scene) plan() *Plan {
	found := &survey.Survey{Found: s.found}
	for _, system := range []resource.System{
		{Name: "box", Machines: true}, {Name: "host", Over: "box"},
		{Name: "app", Users: true, Over: "host"}, {Name: "name", On: addresses{"app/ns"}},
	} {
		system.Kinds = []resource.Kind{resource.Kind(system.Name)}
		f := survey.Finding{System: system, Gap: resource.Gap{State: s.states[system.Name]}}
		if f.State == resource.Unreadable {
			f.Why = errors.New("it has failed")
		}
		for _, c := range s.changes {
			if c.Address.Kind() == system.Kinds[0] {
				f.Diff.Add(c)
			}
		}
		if system.Users {
			f.Diff.Claims, f.Diff.Obstacles = s.claims, s.obstacles
		}
		found.Systems = append(found.Systems, f)
	}
	return Make(new(resource.Environment), s.options, found)
}

// describe gives the changes in their order, then what is left, then the obstacles.
func describe(p *Plan) string {
	var words []string
	for _, c := range p.Changes {
		words = append(words, string(c.Address))
	}
	for _, a := range p.Left {
		words = append(words, "left:"+string(a))
	}
	for _, o := range p.Obstacles {
		words = append(words, "("+o.Message+")")
	}
	return strings.Join(words, " ")
}

func update(a resource.Address, after ...resource.Address) resource.Change {
	return resource.Change{Address: a, Action: resource.Update, After: after}
}

func TestMake(t *testing.T) {
	removal := resource.Change{Address: "name/www", Action: resource.Delete, Takes: assets{"www"}}
	rebuild := resource.Change{Address: "box/a", Action: resource.Replace, VM: "a", Takes: assets{"a"}, Disrupts: addresses{"app/web"}}
	web := []resource.Claim{{By: "app/web", Uses: assets{"www"}}}
	onB := resource.Change{Address: "app/db", Action: resource.Update, VM: "b"}
	silentB := resource.Found{Missed: map[string]resource.Gap{"b": {State: resource.Unreadable, Why: errors.New("silent")}}}
	needy := resource.Change{Address: "app/web", Action: resource.Update, Needs: addresses{"host/f"}}
	is := func(system string, state resource.State) map[string]resource.State {
		return map[string]resource.State{system: state}
	}
	mass := []resource.Obstacle{{Message: "%d go", Among: addresses{"name/www", "app/x"}, AtLeast: 2}}

	for _, test := range []struct {
		name string
		scene
		want string
	}{
		{"what nothing uses goes", scene{changes: changes{removal}}, "name/www"},
		{"what a user that stays has, stays", scene{changes: changes{removal}, claims: web}, ""},
		{"it goes if the user changes", scene{changes: changes{removal, update("app/web")}, claims: web}, "app/web name/www"},
		{"unless that is left out",
			scene{changes: changes{removal, update("app/web")}, claims: web, options: resource.Options{Exclude: []string{"app"}}}, ""},
		{"or has to wait",
			scene{changes: changes{removal, onB, update("app/web", "app/db")}, claims: web, found: silentB}, "left:app/db left:app/web"},
		{"nothing goes while the users are unread", scene{changes: changes{removal}, states: is("app", resource.Unasked)}, ""},
		{"a teardown takes it all the same",
			scene{changes: changes{removal}, claims: web, options: resource.Options{Teardown: true}}, "name/www"},
		{"a rebuild may mend users that are down", scene{changes: changes{rebuild}, states: is("app", resource.Down)}, "box/a"},
		{"it waits for what could not be sent again", scene{
			changes: changes{rebuild}, states: is("name", resource.Unreadable),
			found: resource.Found{Withheld: map[resource.Address]string{"app/web": "name"}},
		}, "left:box/a"},
		{"a silent VM stops only its own", scene{changes: changes{onB, update("app/web")}, found: silentB}, "app/web left:app/db"},
		{"a selection brings what it needs",
			scene{changes: changes{needy, update("host/f"), update("host/g")}, options: resource.Options{Only: []string{"app"}}},
			"host/f app/web"},
		{"unless that is excluded", scene{changes: changes{needy, update("host/f")}, options: resource.Options{Exclude: []string{"host"}}},
			"app/web (it needs host/f, which this run leaves out)"},
		{"a misspelt address", scene{options: resource.Options{Only: []string{"app/wbe"}}},
			`("app/wbe" matches nothing in this environment)`},
		{"a loss needs consent", scene{changes: changes{{Address: "app/db", Action: resource.Delete, DataLoss: "its data"}}},
			"app/db (its data)"},
		{"an obstacle counts what is made", scene{changes: changes{removal, update("app/x")}, obstacles: mass}, "app/x name/www (2 go)"},
		{"and not what waits", scene{changes: changes{removal, update("app/x")}, obstacles: mass, claims: web}, "app/x"},
		{"a system comes after its home", scene{changes: changes{update("app/a", "name/x"), update("name/x"), update("app/ns")}},
			"app/ns name/x app/a"},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := test.plan()
			if got := describe(p); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			if len(p.Left) > 0 && p.Shortfall() == nil {
				t.Error("it leaves something, and would succeed")
			}
		})
	}
}

func TestNextRound(t *testing.T) {
	all := changes{update("box/a"), update("host/a"), update("app/ns"), update("name/x"), update("app/web", "name/x")}
	removals := changes{{Address: "box/a", Action: resource.Delete}, {Address: "name/x", Action: resource.Delete}}
	file := resource.Change{Address: "host/file", Action: resource.Create, Serves: "app/web"}
	for _, test := range []struct {
		name string
		scene
		want string
	}{
		{"the lowest first", scene{changes: all}, "box/a"},
		{"then the next", scene{changes: all[1:]}, "host/a"},
		{"then all the rest", scene{changes: all[2:]}, "app/ns name/x app/web"},
		{"less forecasts, and what follows one",
			scene{changes: all[2:], states: map[string]resource.State{"name": resource.Absent}}, "app/ns"},
		{"what serves a higher system goes with that", scene{changes: changes{file, update("app/web")}}, "app/web host/file"},
		{"a teardown goes down", scene{changes: removals, options: resource.Options{Teardown: true}}, "name/x"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := describe(test.plan().NextRound()); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestStaleAndForesaw(t *testing.T) {
	with := func(action resource.Action, value, found string) resource.Change {
		return resource.Change{Address: "app/web", Action: action, Fields: []resource.Field{resource.Added("ip", value)}, Found: found}
	}
	for _, test := range []struct {
		name           string
		was, now       resource.Change
		stale, foresaw bool
	}{
		{"the same", with(resource.Update, "1", "a"), with(resource.Update, "1", "a"), false, true},
		{"another state was found", with(resource.Update, "1", "a"), with(resource.Update, "1", "b"), true, true},
		{"another value", with(resource.Update, "1", "a"), with(resource.Update, "2", "a"), true, false},
		{"another action", with(resource.Update, "1", "a"), with(resource.Replace, "1", "a"), true, false},
		{"a reference is filled in", with(resource.Create, "${vm.a.public_ip}", ""), with(resource.Create, "1", ""), true, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			causes := scene{changes: changes{test.was}}.plan().Stale(scene{changes: changes{test.now}}.plan())
			if stale := slices.Contains(causes, "app/web has changed"); stale != test.stale || Foresaw(test.was, test.now) != test.foresaw {
				t.Errorf("stale for %q, foreseen: %t", causes, Foresaw(test.was, test.now))
			}
		})
	}
}
