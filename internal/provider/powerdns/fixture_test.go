package powerdns_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"

	pdns "github.com/joeig/go-powerdns/v3"
	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/provider/powerdns"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/zone"
)

const (
	edgeReference = "${vm.edge.public_ip}"
	edgeIP        = "203.0.113.7"
)

// A server is the simulator or, with the tag real, the lab.
type server struct{ url, key string }

type tester interface {
	rapid.TB
	Cleanup(func())
	Context() context.Context
}

// A fixture is a zone of one test's own, absent at first.
type fixture struct {
	tester
	server
	zone string
	// hand is how other people reach the server.
	hand *pdns.Client
	// methods are those of the provider's requests, and intercept may answer one in the server's place.
	methods   []string
	intercept func(*http.Request) *http.Response
}

func newFixture(t tester, s server) *fixture {
	f := &fixture{tester: t, server: s, zone: strings.ToLower(rand.Text()) + ".test"}
	f.hand = pdns.New(s.url, "", pdns.WithAPIKey(s.key), pdns.WithHTTPClient(&http.Client{Transport: sandbox.Patient{}}))
	t.Cleanup(func() { f.drop(f.zone) })
	return f
}

func (f *fixture) drop(name string) {
	_ = f.hand.Zones.Delete(context.Background(), strings.ReplaceAll(name, "/", "=2F")) // it may never have been made
}

func (f *fixture) RoundTrip(req *http.Request) (*http.Response, error) {
	f.methods = append(f.methods, req.Method)
	if f.intercept != nil {
		if resp := f.intercept(req); resp != nil {
			return resp, nil
		}
	}
	return sandbox.Patient{}.RoundTrip(req)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) parse(name, template string) resource.Zone {
	f.Helper()
	template = strings.ReplaceAll(template, edgeReference, string(resource.Hole{PublicIP: "edge"}.Text()))
	sets, problems := zone.Parse(name, "template", resource.Text(template))
	if problems.HasErrors() {
		f.Fatalf("%+v", problems[0])
	}
	return resource.Zone{Name: name, Templated: true, Sets: sets}
}

// run returns a run of an environment that has the template and a public address.
func (f *fixture) run(env, template string) *resource.Run {
	f.Helper()
	run := &resource.Run{Env: &resource.Environment{Name: env, Cluster: "shop-" + env, Zones: []resource.Zone{f.parse(f.zone, template)}}}
	run.Facts.SetPublicIP("edge", edgeIP)
	return run
}

// derived is run for an environment without a template, whose records are all for one service.
func (f *fixture) derived(env, service, records string) *resource.Run {
	run := f.run(env, records)
	z := &run.Env.Zones[0]
	z.Templated = false
	for i := range z.Sets {
		z.Sets[i].For = service
	}
	return run
}

func (f *fixture) provider(run *resource.Run) *powerdns.Provider {
	return powerdns.New(powerdns.Config{URL: resource.Text(f.url), Key: resource.Text(f.key), HTTP: &http.Client{Transport: f}}, run)
}

func (f *fixture) plan(run *resource.Run) (*powerdns.Provider, resource.Diff) {
	f.Helper()
	p := f.provider(run)
	f.must(p.Read(f.Context()))
	diff := p.Diff()
	// As a plan does, for an obstacle that counts changes.
	diff.Obstacles = slices.DeleteFunc(diff.Obstacles, func(o resource.Obstacle) bool { return len(selected(run, o.Among)) < o.AtLeast })
	for i, o := range diff.Obstacles {
		if o.AtLeast > 0 {
			diff.Obstacles[i].Message = fmt.Sprintf(o.Message, len(selected(run, o.Among)))
		}
	}
	return p, diff
}

func selected(run *resource.Run, all []resource.Address) []resource.Address {
	return slices.DeleteFunc(slices.Clone(all), func(a resource.Address) bool { return !run.Selects(a) })
}

// carryOut applies changes in their order, each batch in one call.
func (f *fixture) carryOut(p *powerdns.Provider, changes []resource.Change) error {
	for len(changes) > 0 {
		n := 1
		for n < len(changes) && changes[0].Batch != "" && changes[n].Batch == changes[0].Batch {
			n++
		}
		if err := p.Apply(f.Context(), changes[:n], func(string) {}); err != nil {
			return err
		}
		changes = changes[n:]
	}
	return p.Finish(f.Context())
}

// apply plans, applies, demands an empty second plan, and returns the first.
func (f *fixture) apply(run *resource.Run) resource.Diff {
	f.Helper()
	p, diff := f.plan(run)
	if len(diff.Obstacles) > 0 {
		f.Fatalf("obstacles: %+v", diff.Obstacles)
	}
	f.must(f.carryOut(p, diff.Changes))
	f.expectPlan(run)
	return diff
}

func (f *fixture) expectPlan(run *resource.Run, want ...string) {
	f.Helper()
	_, diff := f.plan(run)
	f.expect(diff, want...)
}

// expect compares the changes and obstacles with lines in which Z is the zone.
func (f *fixture) expect(diff resource.Diff, want ...string) {
	f.Helper()
	var got []string
	for _, c := range diff.Changes {
		line := fmt.Sprintf("%s %s", c.Action, c.Address)
		for _, field := range c.Fields {
			if field.Old != nil {
				line += fmt.Sprintf(" -%s=%s", field.Name, *field.Old)
			}
			if field.New != nil {
				line += fmt.Sprintf(" +%s=%s", field.Name, *field.New)
			}
		}
		got = append(got, line)
	}
	for _, o := range diff.Obstacles {
		got = append(got, fmt.Sprintf("%s %s: %s", map[bool]string{true: "ask", false: "block"}[o.Consent], o.Address, o.Message))
	}
	if got, want := strings.ReplaceAll(strings.Join(got, "\n"), f.zone, "Z"), strings.Join(want, "\n"); got != want {
		f.Fatalf("got the plan:\n%s\nwant:\n%s", got, want)
	}
}

func (f *fixture) absolute(name string) string {
	return strings.TrimPrefix(name+"."+f.zone+".", "@.")
}

// edit replaces what the rrset gives of a record set, by hand.
func (f *fixture) edit(name, typ string, rrset pdns.RRset) {
	f.Helper()
	rrset.Name, rrset.Type = new(f.absolute(name)), new(pdns.RRType(typ))
	rrset.TTL, rrset.ChangeType = new(uint32(3600)), new(pdns.ChangeTypeReplace)
	f.must(f.hand.Records.Patch(f.Context(), f.zone, &pdns.RRsets{Sets: []pdns.RRset{rrset}}))
}

func (f *fixture) put(name, typ string, contents ...string) {
	f.Helper()
	records := []pdns.Record{}
	for _, content := range contents {
		records = append(records, pdns.Record{Content: &content})
	}
	f.edit(name, typ, pdns.RRset{Records: records})
}

// stored returns a set's contents, and its comments as "account: content".
func (f *fixture) stored(name, typ string) (contents, comments []string) {
	f.Helper()
	z, err := f.hand.Zones.Get(f.Context(), f.zone)
	f.must(err)
	for _, rrset := range z.RRsets {
		if *rrset.Name == f.absolute(name) && string(*rrset.Type) == typ {
			for _, r := range rrset.Records {
				contents = append(contents, *r.Content)
			}
			for _, c := range rrset.Comments {
				comments = append(comments, *c.Account+": "+*c.Content)
			}
		}
	}
	slices.Sort(contents)
	slices.Sort(comments)
	return contents, comments
}

// expectStored compares a set's contents, followed by its comments.
func (f *fixture) expectStored(name, typ string, want ...string) {
	f.Helper()
	if got := slices.Concat(f.stored(name, typ)); !slices.Equal(got, want) {
		f.Fatalf("%s %s holds %q, want %q", name, typ, got, want)
	}
}

func (f *fixture) expectError(err error, want string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), f.key) {
		f.Errorf("got the error %v, want one with %q and without the key", err, want)
	}
}
