package controller_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// Pins, to go among the keys of a service.
const (
	onMaster = `"placement":{"node":"edge"}`
	onAgent  = `"placement":{"node":"data"}`
)

// A cluster has the master "edge" and the agent "data".
type cluster struct {
	*controller.Controller
	t *testing.T
}

func newCluster(t *testing.T, version string) cluster {
	config := controller.Config{Cluster: "stage", Version: version, Token: "root", Master: "edge", Agents: []string{"data"}}
	return cluster{controller.New(config), t}
}

func newRequest(route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, "/api/v1"+path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer root")
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (c cluster) send(r *http.Request, status int) string {
	c.t.Helper()
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	if w.Code != status {
		c.t.Fatalf("%s %s: got %d %s, want %d", r.Method, r.URL, w.Code, w.Body, status)
	}
	return strings.TrimSpace(w.Body.String())
}

func (c cluster) call(route, body string, status int) string {
	c.t.Helper()
	return c.send(newRequest(route, body), status)
}

func service(name, image string, keys ...string) string {
	return "{" + strings.Join(append([]string{fmt.Sprintf(`"name":%q,"image":%q`, name, image)}, keys...), ",") + "}"
}

func deployBody(services ...string) string {
	return `{"services":[` + strings.Join(services, ",") + `]}`
}

func (c cluster) deploy(status int, services ...string) string {
	c.t.Helper()
	return c.call("POST /deploy", deployBody(services...), status)
}

func (c cluster) setSecret(key, value string) {
	c.t.Helper()
	c.call("POST /secrets/"+key, fmt.Sprintf(`{"value":%q}`, value), 200)
}

type entry struct {
	Name, Image, Status string
	Memory              uint64                            `json:"memory_limit_bytes"`
	Failure             *struct{ Reason, Message string } `json:"last_failure"`
}

func (c cluster) status(name string) entry {
	c.t.Helper()
	var reply struct{ Services []entry }
	if err := json.Unmarshal([]byte(c.call("GET /status", "", 200)), &reply); err != nil {
		c.t.Fatal(err)
	}
	for _, e := range reply.Services {
		if e.Name == name {
			return e
		}
	}
	return entry{Status: "absent"}
}

// shows checks the image and status that the master reports.
func (c cluster) shows(name, want string) {
	c.t.Helper()
	e := c.status(name)
	equal(c.t, strings.TrimSpace(e.Image+" "+e.Status), want)
}

// runs checks which containers there really are.
func (c cluster) runs(want ...string) {
	c.t.Helper()
	var got []string
	for _, k := range c.Containers() {
		got = append(got, k.Name+" "+k.Image+" "+k.Node)
	}
	equal(c.t, got, want)
}

// starts returns the services that get a new container while do runs.
func (c cluster) starts(do func()) string {
	newest := 0
	for _, k := range c.Containers() {
		newest = max(newest, k.Serial)
	}
	do()
	var names []string
	for _, k := range c.Containers() {
		if k.Serial > newest {
			names = append(names, k.Service)
		}
	}
	return strings.Join(names, " ")
}

// deployStarts checks which services get a new container from a deploy.
func (c cluster) deployStarts(want string, services ...string) {
	c.t.Helper()
	equal(c.t, c.starts(func() { c.deploy(200, services...) }), want)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}
