package openstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// These scripts run against the simulator and, with the build tag real,
// against the lab, which is what keeps the two alike. A line is
//
//	METHOD service/path [body] => status [path:value | variable=path]...
//
// AWAIT repeats a GET until it gives that result, and DEFER sends a request when
// the test ends. "service@47" asks for microversion 2.47.

const network1 = `
	POST network/networks {"network":{"name":"traps"}} => 201 net=network.id
	DEFER DELETE network/networks/$net
	POST network/subnets {"subnet":{"network_id":"$net","ip_version":4,"cidr":"10.9.0.5/24"}} \
			=> 201 subnet=subnet.id subnet.cidr:10.9.0.0/24 subnet.gateway_ip:10.9.0.1
	POST network/routers {"router":{"name":"traps","external_gateway_info":{"network_id":"$ext"}}} => 201 router=router.id
	DEFER DELETE network/routers/$router
	PUT network/routers/$router/add_router_interface {"subnet_id":"$subnet"} => 200
	DEFER PUT network/routers/$router/remove_router_interface {"subnet_id":"$subnet"}`

func TestNetworkTraps(t *testing.T) {
	t.Parallel()
	newScript(t, target(t)).run(network1 + `
		POST network/networks {"network":{"tags":["a"]}} => 400
		GET network/networks?colour=red => 400
		POST network/subnets {"subnet":{"network_id":"$net","ip_version":4,"cidr":"10.9.0.0/16"}} => 400
		PUT network/routers/$router/add_router_interface {"subnet_id":"$subnet"} => 400
		POST network/routers {"router":{"external_gateway_info":{"network_id":"$ext","enable_snat":true}}} => 403
		POST network/ports {"port":{"network_id":"$ext"}} => 403
		POST network/ports {"port":{"network_id":"$net","fixed_ips":[{"ip_address":"10.8.0.5"}]}} => 400
		POST network/ports {"port":{"network_id":"$net","tags":["a"],"fixed_ips":[{"ip_address":"10.9.0.5"}]}} \
			=> 201 port=port.id port.tags:[] default=port.security_groups.0
		DEFER DELETE network/ports/$port
		GET network/security-groups/$default => 200 security_group.name:default
		POST network/ports {"port":{"network_id":"$net","fixed_ips":[{"ip_address":"10.9.0.5"}]}} \
			=> 409 NeutronError.type:IpAddressAlreadyAllocated
		PUT network/ports/$port {"port":{"port_security_enabled":false}} => 409
		POST network/floatingips {"floatingip":{"floating_network_id":"$ext","floating_ip_address":"203.0.113.9"}} => 403
		POST network/floatingips {"floatingip":{"floating_network_id":"$ext","port_id":"$port"}} \
			=> 201 ip=floatingip.id floatingip.status:DOWN
		DEFER DELETE network/floatingips/$ip
		POST network/floatingips {"floatingip":{"floating_network_id":"$ext","port_id":"$port"}} => 409
		PUT network/ports/$port {"port":{"fixed_ips":[{"ip_address":"10.9.0.6"}]}} => 200
		GET network/floatingips/$ip => 200 floatingip.port_id:$port floatingip.fixed_ip_address:10.9.0.5
		PUT network/routers/$router {"router":{"external_gateway_info":{}}} => 409
		PUT network/routers/$router/remove_router_interface {"subnet_id":"$subnet"} => 409
		DELETE network/routers/$router => 409
		DELETE network/subnets/$subnet => 409
		DELETE network/networks/$net => 409
		DELETE network/ports/$port => 204
		GET network/floatingips/$ip => 200 floatingip.port_id:<nil>
		PUT network/routers/$router {"router":{"external_gateway_info":{}}} => 200 router.external_gateway_info:<nil>
		POST network/ports {"port":{"network_id":"$net","security_groups":[]}} => 201 port=port.id port.security_groups:[]
		DEFER DELETE network/ports/$port
		PUT network/floatingips/$ip {"floatingip":{"port_id":"$port"}} => 404 NeutronError.type:ExternalGatewayForFloatingIPNotFound`)
}

func TestRuleTraps(t *testing.T) {
	t.Parallel()
	const in = `"security_group_id":"$group","direction":"ingress"`
	const post = `POST network/security-group-rules {"security_group_rule":{` + in
	newScript(t, target(t)).run(`
		POST network/security-groups {"security_group":{"name":"traps"}} \
			=> 201 group=security_group.id security_group.security_group_rules.1.direction:egress
		DEFER DELETE network/security-groups/$group
		POST network/security-groups {"security_group":{"name":"default"}} => 409
		` + post + `,"protocol":"TCP","port_range_min":1,"port_range_max":65535}} \
			=> 201 security_group_rule.protocol:tcp security_group_rule.port_range_min:<nil> \
			security_group_rule.remote_ip_prefix:<nil>
		` + post + `,"protocol":"6","remote_ip_prefix":"0.0.0.0/0","description":"other"}} => 409 NeutronError.type:SecurityGroupRuleExists
		` + post + `,"protocol":"17","remote_ip_prefix":"10.0.0.5"}} \
			=> 201 security_group_rule.protocol:17 security_group_rule.remote_ip_prefix:10.0.0.5/32
		` + post + `,"remote_ip_prefix":"10.0.0.5/24"}} => 201 security_group_rule.remote_ip_prefix:10.0.0.5/24
		` + post + `,"remote_ip_prefix":"10.0.0.0/24"}} => 201
		` + post + `,"protocol":"icmp","port_range_min":0}} => 201 security_group_rule.port_range_min:0
		` + post + `,"protocol":"any"}} => 400
		` + post + `,"port_range_min":22,"port_range_max":22}} => 400
		` + post + `,"remote_ip_prefix":"2001:db8::/32"}} => 400
		` + post + `,"remote_ip_prefix":"10.1.0.0/24","remote_group_id":"$group"}} => 400
		POST network/security-group-rules {"security_group_rules":[{` + in + `,"protocol":"udp"},{` + in + `,"protocol":"tcp"}]} => 409
		` + post + `,"protocol":"udp"}} => 201
		POST network/security-groups {"security_group":{"name":"traps"}} => 201 other=security_group.id
		` + post + `,"remote_group_id":"$other"}} => 201 rule=security_group_rule.id
		DELETE network/security-groups/$other => 204
		DELETE network/security-group-rules/$rule => 404`)
}

func TestServerTraps(t *testing.T) {
	t.Parallel()
	const post = `POST compute/servers {"server":{"name":"traps-web-2","imageRef":"$image","networks":[{"port":"$port"}]`
	const act = `POST compute/servers/$server/action `
	newScript(t, target(t)).run(network1 + `
		POST network/ports {"port":{"network_id":"$net"}} => 201 port=port.id
		DEFER DELETE network/ports/$port
		GET compute/flavors/m2.tiny => 404
		GET compute@94/servers/detail => 406
		` + post + `,"flavorRef":"$SCS-1V-2"}} => 403
		` + post + `,"flavorRef":"$m2.tiny","metadata":{"a/b":"c"}}} => 400
		` + post + `,"flavorRef":"$m2.tiny","user_data":"` + strings.Repeat("A", 65536) + `"}} => 400
		` + post + `,"flavorRef":"$m2.tiny"}} => 202 server=server.id
		DEFER DELETE compute/servers/$server
		AWAIT compute/servers/$server => 200 server.status:ACTIVE server.flavor.id:$m2.tiny
		GET compute@47/servers/$server => 200 server.flavor.original_name:m2.tiny server.flavor.id:<nil>
		GET compute/servers/detail?name=traps-web&limit=1&colour=red => 200 servers.0.id:$server servers_links.0.rel:next
		` + post + `,"flavorRef":"$m2.tiny"}} => 409

		POST volumev3/volumes {"volume":{"name":"traps","size":2}} => 202 volume=volume.id volume.status:creating volume.bootable:false
		DEFER DELETE volumev3/volumes/$volume
		AWAIT volumev3/volumes/$volume => 200 volume.status:available
		POST volumev3/volumes/$volume/action {"os-extend":{"new_size":1}} => 400
		POST volumev3/volumes {"volume":{"size":1001}} => 413
		POST compute/servers/$server/os-volume_attachments {"volumeAttachment":{"volumeId":"$volume"}} => 200
		AWAIT volumev3/volumes/$volume => 200 volume.status:in-use volume.attachments.0.server_id:$server
		POST compute/servers/$server/os-volume_attachments {"volumeAttachment":{"volumeId":"$volume"}} => 400
		POST volumev3/volumes/$volume/action {"os-extend":{"new_size":3}} => 400
		DELETE volumev3/volumes/$volume => 400

		` + act + `{"os-start":null} => 409
		` + act + `{"resize":{"flavorRef":"$m2.tiny"}} => 400
		` + act + `{"os-stop":null} => 202
		AWAIT compute/servers/$server => 200 server.status:SHUTOFF
		` + act + `{"resize":{"flavorRef":"$m2c.tiny"}} => 202
		AWAIT compute@47/servers/$server => 200 server.status:VERIFY_RESIZE server.flavor.original_name:m2c.tiny
		` + act + `{"os-stop":null} => 409
		` + act + `{"confirmResize":null} => 204
		AWAIT compute/servers/$server => 200 server.status:SHUTOFF

		DELETE compute/servers/$server => 204
		AWAIT compute/servers/$server => 404
		GET network/ports/$port => 200 port.device_id:
		AWAIT volumev3/volumes/$volume => 200 volume.status:available`)
}

type script struct {
	t         *testing.T
	token     string
	endpoints map[string]string
	vars      map[string]string
}

func newScript(t *testing.T, getenv func(string) string) *script {
	s := &script{t: t, endpoints: map[string]string{"identity": getenv("OS_AUTH_URL")}, vars: map[string]string{}}
	identity := fmt.Sprintf(`"identity":{"methods":["application_credential"],"application_credential":{"id":%q,"secret":%q}}`,
		getenv("OS_APPLICATION_CREDENTIAL_ID"), getenv("OS_APPLICATION_CREDENTIAL_SECRET"))
	_, body := s.send(`POST identity/auth/tokens {"auth":{` + identity + `}}`)
	for _, service := range pick(body, "token.catalog").([]any) {
		for _, endpoint := range pick(service, "endpoints").([]any) {
			if pick(endpoint, "interface") == "public" {
				s.endpoints[pick(service, "type").(string)] = pick(endpoint, "url").(string)
			}
		}
	}
	s.endpoints["network"] += "/v2.0"
	project := pick(body, "token.project.id").(string)
	s.run(`POST identity/auth/tokens {"auth":{` + identity + `,"scope":{"project":{"id":"` + project + `"}}}} => 401
		GET network/networks?name=ext-net => 200 ext=networks.0.id
		GET image/v2/images?limit=1 => 200 image=images.0.id`)
	_, body = s.send("GET compute/flavors/detail")
	for _, f := range pick(body, "flavors").([]any) {
		s.vars[pick(f, "name").(string)] = pick(f, "id").(string)
	}
	return s
}

var (
	variable     = regexp.MustCompile(`\$[\w.-]+`)
	continuation = regexp.MustCompile(` \\\n\s*`)
)

// run takes a request a line. A line that ends in a backslash goes on in the next.
func (s *script) run(text string) {
	s.t.Helper()
	for line := range strings.Lines(continuation.ReplaceAllString(text, " ")) {
		line = variable.ReplaceAllStringFunc(strings.TrimSpace(line), func(name string) string { return s.vars[name[1:]] })
		request, want, _ := strings.Cut(line, " => ")
		switch verb, rest, _ := strings.Cut(request, " "); verb {
		case "":
		case "DEFER":
			s.t.Cleanup(func() { s.send(rest) })
		case "AWAIT":
			for try := 0; ; try++ {
				wrong := s.check("GET "+rest, want)
				if wrong == "" {
					break
				} else if try == 500 {
					s.t.Fatalf("%s: %s", request, wrong)
				}
				time.Sleep(time.Duration(try) * time.Millisecond)
			}
		default:
			if wrong := s.check(request, want); wrong != "" {
				s.t.Errorf("%.200s: %s", request, wrong)
			}
		}
	}
}

// check sends a request, and says how the answer is wrong.
func (s *script) check(request, want string) string {
	status, body := s.send(request)
	words := strings.Fields(want)
	if strconv.Itoa(status) != words[0] {
		return fmt.Sprintf("got %d, want %s: %.300s", status, words[0], fmt.Sprint(body))
	}
	for _, word := range words[1:] {
		if name, path, ok := strings.Cut(word, "="); ok {
			s.vars[name] = fmt.Sprint(pick(body, path))
		} else if path, value, _ := strings.Cut(word, ":"); fmt.Sprint(pick(body, path)) != value {
			return fmt.Sprintf("%s is %v, want %s", path, pick(body, path), value)
		}
	}
	return ""
}

func (s *script) send(request string) (status int, body any) {
	method, rest, _ := strings.Cut(request, " ")
	where, content, _ := strings.Cut(rest, " ")
	service, path, _ := strings.Cut(where, "/")
	service, version, _ := strings.Cut(service, "@")
	req, err := http.NewRequest(method, s.endpoints[service]+"/"+path, strings.NewReader(content))
	if err != nil {
		s.t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Auth-Token", s.token)
	if version != "" {
		req.Header.Set("OpenStack-API-Version", "compute 2."+version)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	if token := resp.Header.Get("X-Subject-Token"); token != "" {
		s.token = token
	}
	if err := json.NewDecoder(resp.Body).Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		s.t.Fatalf("%s %s: %v", method, where, err)
	}
	return resp.StatusCode, body
}

// pick returns the value at a dotted path, or nil.
func pick(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		switch v := value.(type) {
		case map[string]any:
			value = v[key]
		case []any:
			value = nil
			if i, _ := strconv.Atoi(key); i < len(v) {
				value = v[i]
			}
		default:
			return nil
		}
	}
	return value
}
