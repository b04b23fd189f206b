//go:build !real

package openstack

import (
	"net/http/httptest"
	"testing"
)

// target returns the variables of a new simulator.
func target(t *testing.T) func(string) string {
	cloud := New()
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	return func(name string) string { return cloud.Env(server.URL)[name] }
}

func TestServersAndConsole(t *testing.T) {
	cloud := New()
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	s := newScript(t, func(name string) string { return cloud.Env(server.URL)[name] })
	s.run(network1 + `
		POST network/ports {"port":{"network_id":"$net","fixed_ips":[{"ip_address":"10.9.0.5"}]}} => 201 port=port.id
		POST network/floatingips {"floatingip":{"floating_network_id":"$ext","port_id":"$port"}} \
			=> 201 public=floatingip.floating_ip_address
		POST compute/servers {"server":{"name":"web","flavorRef":"$m2.tiny","imageRef":"$image", \
			"networks":[{"port":"$port"}],"user_data":"aGk=","metadata":{"a":"b"}}} => 202 server=server.id
		AWAIT compute/servers/$server => 200 server.status:ACTIVE`)
	got := cloud.Servers()[0]
	if got.Name != "web" || got.Status != "ACTIVE" || got.Flavor != "m2.tiny" || got.UserData != "hi" ||
		got.Metadata["a"] != "b" || got.PrivateIP != "10.9.0.5" || got.FloatingIP != s.vars["public"] {
		t.Errorf("Servers() = %+v", got)
	}
	cloud.SetConsole(got.ID, "booted")
	s.run(`POST compute/servers/$server/action {"os-getConsoleOutput":{}} => 200 output:booted`)
}
