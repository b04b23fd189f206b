package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"yourplatform.com/orca/internal/sandbox"
)

// A project is a person at the APIs of a world's cloud and DNS server, who looks
// and meddles behind orca's back. The simulators and the lab take the same calls.
type project struct {
	*world
	services map[string]*gophercloud.ServiceClient
}

// A doc is an object as an API shows it.
type doc map[string]any

func (d doc) text(key string) string { s, _ := d[key].(string); return s }

// mark returns the ownership mark of a cloud object, or "".
func (d doc) mark() string {
	metadata, _ := d["metadata"].(map[string]any)
	return doc(metadata).text("orca") + d.text("description")
}

func (w *world) project() *project {
	w.t.Helper()
	client, err := openstack.AuthenticatedClient(context.Background(), gophercloud.AuthOptions{
		IdentityEndpoint:            w.variables["OS_AUTH_URL"],
		ApplicationCredentialID:     w.variables["OS_APPLICATION_CREDENTIAL_ID"],
		ApplicationCredentialSecret: w.variables["OS_APPLICATION_CREDENTIAL_SECRET"],
	})
	w.check(err)
	p := &project{world: w, services: map[string]*gophercloud.ServiceClient{}}
	for kind, suffix := range map[string]string{"compute": "", "network": "v2.0/", "block-storage": "", "image": "v2/"} {
		where := gophercloud.EndpointOpts{Region: w.variables["OS_REGION_NAME"]}
		where.ApplyDefaults(kind)
		endpoint, err := client.EndpointLocator(where)
		w.check(err)
		p.services[kind] = &gophercloud.ServiceClient{ProviderClient: client, Endpoint: endpoint + suffix}
	}
	return p
}

func (p *project) call(method, path string, body any) (answer doc) {
	p.t.Helper()
	collection, _, _ := strings.Cut(path, "/")
	kind, ok := map[string]string{"servers": "compute", "flavors": "compute", "volumes": "block-storage", "images": "image"}[collection]
	if !ok {
		kind = "network"
	}
	service := p.services[kind]
	resp, err := service.Request(context.Background(), method, service.ServiceURL(path),
		&gophercloud.RequestOpts{JSONBody: body, OkCodes: []int{200, 201, 202, 204}, KeepResponseBody: true})
	p.check(err)
	defer resp.Body.Close()
	_ = json.NewDecoder(resp.Body).Decode(&answer) // some answers are empty
	return answer
}

func (p *project) list(collection string) (all []doc) {
	p.t.Helper()
	path := collection
	if slices.Contains([]string{"servers", "volumes", "flavors"}, collection) {
		path += "/detail"
	}
	for _, item := range p.call(http.MethodGet, path, nil)[strings.ReplaceAll(collection, "-", "_")].([]any) {
		all = append(all, item.(map[string]any))
	}
	slices.SortFunc(all, func(a, b doc) int { return strings.Compare(a.mark()+a.text("name"), b.mark()+b.text("name")) })
	return all
}

// ours returns the objects of the current environment.
func (p *project) ours(collection string) []doc {
	p.t.Helper()
	owner := fmt.Sprintf("cluster=%q", p.env.Cluster)
	return slices.DeleteFunc(p.list(collection), func(d doc) bool { return !strings.Contains(d.mark(), owner) })
}

// id returns the id of the object whose name starts so.
func (p *project) id(collection, name string) string {
	p.t.Helper()
	all := p.list(collection)
	return all[slices.IndexFunc(all, func(d doc) bool { return strings.HasPrefix(d.text("name"), name) })].text("id")
}

func singular(collection string) string {
	return strings.ReplaceAll(strings.TrimSuffix(collection, "s"), "-", "_")
}

func (p *project) create(collection string, fields doc) (id string) {
	p.t.Helper()
	key := singular(collection)
	return doc(p.call(http.MethodPost, collection, doc{key: fields})[key].(map[string]any)).text("id")
}

func (p *project) await(collection, id, status string) {
	p.t.Helper()
	for range 1000 {
		o := doc(p.call(http.MethodGet, collection+"/"+id, nil)[singular(collection)].(map[string]any))
		if o.text("status") == status && o.text("OS-EXT-STS:task_state") == "" {
			return
		}
		if p.pace == 0 {
			time.Sleep(200 * time.Millisecond)
		}
	}
	p.t.Fatalf("%s %s is not %s", collection, id, status)
}

// handMade makes a routed network with one server on it, as a dashboard would:
// Nova makes the port, and the data volume is to be deleted with the server.
func (p *project) handMade(name, cidr, ip string) (server, volume, floating string) {
	p.t.Helper()
	external := p.id("networks", "ext-net")
	network := p.create("networks", doc{"name": name + "-net", "description": "made by hand"})
	subnet := p.create("subnets", doc{"network_id": network, "cidr": cidr, "ip_version": 4})
	router := p.create("routers", doc{"name": name + "-router", "external_gateway_info": doc{"network_id": external}})
	p.call(http.MethodPut, "routers/"+router+"/add_router_interface", doc{"subnet_id": subnet})
	volume = p.create("volumes", doc{"name": name + "-disk", "size": 1})
	p.await("volumes", volume, "available")
	image := p.id("images", "Ubuntu Noble")
	server = p.create("servers", doc{
		"name": name, "imageRef": image, "flavorRef": p.id("flavors", "m2.tiny"), "networks": []doc{{"uuid": network, "fixed_ip": ip}},
		"block_device_mapping_v2": []doc{
			{"source_type": "image", "destination_type": "local", "uuid": image, "boot_index": 0, "delete_on_termination": true},
			{"source_type": "volume", "destination_type": "volume", "uuid": volume, "boot_index": -1, "delete_on_termination": true},
		},
	})
	p.await("servers", server, "ACTIVE")
	ports := p.list("ports")
	port := ports[slices.IndexFunc(ports, func(d doc) bool { return d.text("device_id") == server })]
	return server, volume, p.create("floatingips", doc{"floating_network_id": external, "port_id": port.text("id")})
}

// dns calls the API of PowerDNS, below its zones.
func (p *project) dns(method, path string, body any) (answer doc) {
	p.t.Helper()
	data, _ := json.Marshal(body)
	address, key := p.variables["PDNS_API_URL"], p.variables["PDNS_API_KEY"]
	if address == "" { // the environment's own, which orca reaches over SSH
		server := httptest.NewServer(p.DNS)
		defer server.Close()
		address, key = server.URL, sandbox.DNSKey
	}
	req, err := http.NewRequest(method, address+"/api/v1/servers/localhost/zones"+path, bytes.NewReader(data))
	p.check(err)
	req.Header.Set("X-API-Key", key)
	resp, err := http.DefaultClient.Do(req)
	p.check(err)
	defer resp.Body.Close()
	data, _ = io.ReadAll(resp.Body)
	if resp.StatusCode > http.StatusNoContent {
		p.t.Fatalf("%s %s: %s %s", method, path, resp.Status, data)
	}
	_ = json.Unmarshal(data, &answer)
	return answer
}

// setRecord replaces a record set by hand or, with no content, deletes it.
func (p *project) setRecord(zone, name, typ, content string) {
	p.t.Helper()
	set := doc{"name": name, "type": typ, "changetype": "DELETE"}
	if content != "" {
		maps.Copy(set, doc{"changetype": "REPLACE", "ttl": 60, "records": []doc{{"content": content, "disabled": false}}})
	}
	p.dns(http.MethodPatch, "/"+zone, doc{"rrsets": []doc{set}})
}

func (p *project) recordSets(zone string) (sets []doc) {
	p.t.Helper()
	for _, set := range p.dns(http.MethodGet, "/"+zone, nil)["rrsets"].([]any) {
		if set := doc(set.(map[string]any)); set.text("type") != "SOA" { // its serial moves with every change
			sets = append(sets, set)
		}
	}
	slices.SortFunc(sets, func(a, b doc) int {
		return strings.Compare(a.text("name")+a.text("type"), b.text("name")+b.text("type"))
	})
	return sets
}

// snapshot describes every object of the project and every record set of the zone.
func (p *project) snapshot(zone string) map[string]string {
	p.t.Helper()
	all := map[string]string{}
	for _, collection := range []string{"networks", "subnets", "routers", "security-groups", "ports", "floatingips", "servers", "volumes"} {
		for _, d := range p.list(collection) {
			rules, _ := d["security_group_rules"].([]any)
			all[collection+"/"+d.text("id")] = fmt.Sprint(d.mark(), len(rules), d["name"], d["status"], d["flavor"], d["size"],
				d["fixed_ips"], d["security_groups"], d["device_id"], d["port_id"])
		}
	}
	for _, set := range p.recordSets(zone) {
		all[set.text("name")+set.text("type")] = fmt.Sprint(set["ttl"], set["records"], set["comments"])
	}
	return all
}
