package controller

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// A scene is a controller that runs db, with a volume, and web, which depends on that and calls it.
type scene struct {
	*Provider
	db, web   *resource.Service
	password  string
	revisions map[string]*resource.Revision
}

func (s *scene) Lookup(name string) (secret.Value, bool)           { return secret.New(s.password), name == "PW" }
func (*scene) Names() []string                                     { return []string{"PW"} }
func (*scene) Fetch(context.Context, []string) error               { return nil }
func (*scene) LastHealthy(context.Context, string) (string, error) { return "", nil }

func (s *scene) Revision(_ context.Context, hash string) (*resource.Revision, error) {
	return s.revisions[hash], nil
}

func (*scene) PutRevision(context.Context, string, *resource.Revision) error { return nil }

func newScene() *scene {
	password := resource.Hole{Secret: "PW"}
	env := &resource.Environment{Services: []resource.Service{
		{Spec: resource.Spec{Name: "db", Image: "db:1", Volume: &resource.DataVolume{Path: "/data"}}, InitOnly: []string{"PW"}},
		{Spec: resource.Spec{Name: "web", Image: "web:1", DependsOn: []string{"db"}, HostPort: 8080}},
	}}
	s := &scene{db: &env.Services[0], web: &env.Services[1], password: "first", revisions: map[string]*resource.Revision{}}
	s.db.Env = map[string]resource.Text{"PW": password.Text()}
	s.Provider = New(Config{Secrets: s, Revisions: s}, &resource.Run{Env: env})
	s.cluster = &cluster{Version: "0.3.2"}
	s.store = &store{salt: "salt", receipts: map[string][]receipt{}}
	s.store.keys, s.users = map[string]bool{s.key(password): true}, map[string][]string{s.key(password): {"db"}}
	s.services = map[string]*statusEntry{}
	for _, service := range env.Services {
		spec, _ := s.toSend(&service)
		name, hashes := service.Name, hashesOf(&spec)
		s.services[name] = &statusEntry{Name: name, Image: spec.Image, State: running, Desired: 1, Running: 1, DependsOn: spec.DependsOn}
		s.store.receipts[name] = []receipt{{service: name, hashes: hashes}}
		s.revisions[hashes.spec] = &resource.Revision{Desired: service, Sent: spec}
	}
	return s
}

func TestDiff(t *testing.T) {
	dropWeb := func(s *scene) { s.run.Env.Services = s.run.Env.Services[:1] }
	for _, test := range []struct {
		name string
		edit func(*scene)
		want string // the changes, what they take, who claims something, and the flags that are asked for
	}{
		{"nothing", func(*scene) {}, ""},
		{"an image", func(s *scene) { s.web.Image = "web:2" }, "update service/web; claim by service/web"},
		{"a dependency", func(s *scene) { s.db.Image = "db:2" }, "update service/db; restart service/web; claim by service/db"},
		{"a port", func(s *scene) { s.web.HostPort = 8081 }, "update service/web; takes port  tcp 8080; claim by service/web"},
		{"it has stopped", func(s *scene) { s.services["web"].State = stopped }, "update service/web; claim by service/web"},
		{"it has gone", func(s *scene) { delete(s.services, "web") }, "create service/web"},
		{"its deploy did not end", func(s *scene) { s.store.receipts["web"][0].pending = true },
			"update service/web; claim by service/web"},
		{"it loses its volume", func(s *scene) { s.db.Volume = nil }, "replace service/db; restart service/web; claim by service/db"},
		{"it is kept", dropWeb, "claim by service/web"},
		{"it is pruned", func(s *scene) { dropWeb(s); s.run.Options.Prune = true },
			"delete service/web; takes name web; takes port  tcp 8080; claim by service/web"},
		{"it is not ours", func(s *scene) { dropWeb(s); s.run.Options.Prune = true; delete(s.store.receipts, "web") }, ""},
		{"it is held", func(s *scene) { s.web.Image, s.web.Held = "web:2", "for now" }, "claim by service/web"},
		{"it is withheld", func(s *scene) { s.db.Image = "db:2"; s.run.Facts.Withhold("service/db", "x") }, "claim by service/db"},
		{"an init_only secret", func(s *scene) { s.password = "second" },
			"update secret/PW; update service/db; restart service/web; claim by service/db; --rotated PW."},
		{"the store is lost", func(s *scene) { s.store = &store{} },
			"create secret/PW; update service/db; update service/web; --rotated PW."},
		{"with consent", func(s *scene) { s.password, s.run.Options.Rotated = "second", []string{"PW"} },
			"update secret/PW; update service/db; restart service/web; claim by service/db"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newScene()
			test.edit(s)
			s.Complete(t.Context())
			d := s.Diff()
			var lines []string
			for _, c := range d.Changes {
				lines = append(lines, fmt.Sprint(c.Action, " ", c.Address))
				for _, asset := range c.Takes {
					lines = append(lines, "takes "+string(asset))
				}
			}
			for _, claim := range d.Claims {
				lines = append(lines, "claim by "+string(claim.By))
			}
			for _, o := range d.Obstacles {
				lines = append(lines, o.String()[max(strings.Index(o.String(), "--"), 0):])
			}
			if got := strings.Join(lines, "; "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
