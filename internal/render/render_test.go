package render_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/render"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

const (
	web     = "manifests/edge/web.toml"
	db      = "manifests/data/db.toml"
	edge    = "vms/edge.toml"
	data    = "vms/data.toml"
	overlay = "overlays/prod/overlay.toml"
)

// additions holds text to append to the files of the base tree, or to make new ones of.
type additions map[string]string

// renderWith renders a tree that has web on the public master, and db on a private agent.
// In the files of both services, the first added line is the fourth.
func renderWith(t *testing.T, added additions) (*resource.Environment, diag.List) {
	t.Helper()
	texts := map[string]string{
		web:  "name = 'web'\nplacement.node = 'edge'\nport = 3000\n",
		db:   "name = 'db'\nplacement.node = 'data'\nport = 5432\n",
		edge: "[vm]\nflavor = 'm2.small'\nimage = 'u'\nprivate_ip = '10.0.1.10'\npublic_ip = true\nrole = 'master'\n",
		data: "[vm]\nflavor = 'm2.small'\nimage = 'u'\nprivate_ip = '10.0.1.30'\n",
		overlay: "env.cluster = 'shop'\nenv.ingress = 'edge'\ncloud.cidr = '10.0.1.0/24'\n" +
			"defaults.image = 'x:1'\ndefaults.resources.memory = '64Mi'\n",
	}
	for name, text := range added {
		texts[name] += text + "\n"
	}
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	loaded, err := tree.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer loaded.Close()
	return render.Environment(loaded, "prod")
}

// wiring lists all that rendering derives, a fact a line.
func wiring(env *resource.Environment) (facts []string) {
	add := func(format string, args ...any) { facts = append(facts, fmt.Sprintf(format, args...)) }
	for _, s := range env.Services {
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			add("%s has %s=%s", s.Name, name, s.Env[name])
		}
		if s.HostPort != 0 {
			add("%s has host_port %d", s.Name, s.HostPort)
		}
		for _, port := range s.ExtraPorts {
			add("%s publishes %s", s.Name, port)
		}
		for _, domain := range s.Hostnames() {
			add("%s serves %s", s.Name, domain)
		}
		if s.Behind != "" {
			add("%s on %s runs %s", s.Name, s.Placement.Node, s.Cmd)
		}
	}
	for _, vm := range env.VMs {
		for _, r := range vm.Rules {
			// The agents' way to the master is in every tree.
			if r.From != env.Controller.Port {
				add("%s admits %s to %d/%s for %q", vm.Name, r.Source, r.From, r.Protocol, r.For)
			}
		}
	}
	return facts
}

func equalLines(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func describe(problems diag.List) (lines []string) {
	for _, p := range problems {
		lines = append(lines, fmt.Sprintf("%s: %s: %s", p.Pos, p.Severity, p.Summary))
	}
	return lines
}

func TestWiring(t *testing.T) {
	for _, tt := range []struct {
		name  string
		added additions
		want  []string
	}{
		{"nothing is opened unasked", nil, nil},
		{"an address on another VM", additions{web: "env.DB = '${service.db.address}'"}, []string{
			"db publishes 10.0.1.30:5432:5432",
			"web has DB=10.0.1.30:5432",
			`data admits 10.0.1.10/32 to 5432/tcp for "db"`,
		}},
		{"an address on the same VM", additions{
			"manifests/data/job.toml": "name = 'job'\nplacement.node = 'data'\nenv.DB = '${service.db.address}'",
		}, []string{"job has DB=db:5432"}},
		{"a host alone implies the service's port", additions{web: "env.DB = '${service.db.host}'"}, []string{
			"db publishes 10.0.1.30:5432:5432",
			"web has DB=10.0.1.30",
			`data admits 10.0.1.10/32 to 5432/tcp for "db"`,
		}},
		{"the host of a service without a port", additions{
			"manifests/data/job.toml": "name = 'job'\nplacement.node = 'data'", web: "env.JOB = '${service.job.host}'",
		}, []string{"web has JOB=10.0.1.30"}},
		{"private_port", additions{web: "env.DB = '${service.db.address}'", db: "private_port = 5433"}, []string{
			"db publishes 10.0.1.30:5433:5432",
			"web has DB=10.0.1.30:5433",
			`data admits 10.0.1.10/32 to 5433/tcp for "db"`,
		}},
		{"a written binding is used", additions{web: "env.DB = '${service.db.address}'", db: "extra_ports = ['6000:5432']"}, []string{
			"db publishes 6000:5432",
			"web has DB=10.0.1.30:6000",
			`data admits 10.0.1.10/32 to 6000/tcp for "db"`,
		}},
		{"a probed port keeps its binding", additions{web: "env.DB = '${service.db.address}'", db: "readiness.path = '/'"}, []string{
			"db has host_port 5432",
			"web has DB=10.0.1.30:5432",
			`data admits 10.0.1.10/32 to 5432/tcp for "db"`,
		}},
		{"a domain on a public VM", additions{web: "domain = 'www.example.test'"}, []string{
			"web serves www.example.test",
			`edge admits 0.0.0.0/0 to 80/tcp for "web"`,
			`edge admits 0.0.0.0/0 to 443/tcp for "web"`,
		}},
		{"a domain on a private VM", additions{db: "domain = 'db.example.test'"}, []string{
			"db publishes 10.0.1.30:5432:5432",
			"db-ingress serves db.example.test",
			"db-ingress on edge runs [TCP-LISTEN:5432,fork,reuseaddr,backlog=4096 TCP:10.0.1.30:5432]",
			`data admits 10.0.1.10/32 to 5432/tcp for "db"`,
			`edge admits 0.0.0.0/0 to 80/tcp for "db-ingress"`,
			`edge admits 0.0.0.0/0 to 443/tcp for "db-ingress"`,
		}},
		{"a public port on a public VM", additions{web: "public_ports = ['2222:22']"}, []string{
			"web publishes 10.0.1.10:2222:22",
			`edge admits 0.0.0.0/0 to 2222/tcp for "web"`,
		}},
		{"a public UDP port on a private VM", additions{db: "public_ports = ['53/udp']"}, []string{
			"db publishes 10.0.1.30:53:53/udp",
			"db-ingress-53-udp publishes 10.0.1.10:53:53/udp",
			"db-ingress-53-udp on edge runs [-T30 -b65536 UDP-LISTEN:53,fork,reuseaddr UDP:10.0.1.30:53]",
			`data admits 10.0.1.10/32 to 53/udp for "db"`,
			`edge admits 0.0.0.0/0 to 53/udp for "db-ingress-53-udp"`,
		}},
		{"a written rule names a VM", additions{data: "firewall.metrics = { ports = [9100], source = ['edge'] }"}, []string{
			`data admits 10.0.1.10/32 to 9100/tcp for ""`,
		}},
		{"plain references", additions{web: "env.A = '${env.name} ${env.cluster} ${vm.self.private_ip} $${HOME}'"}, []string{
			"web has A=prod shop 10.0.1.10 ${HOME}",
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			env, problems := renderWith(t, tt.added)
			equalLines(t, describe(problems), nil)
			equalLines(t, wiring(env), tt.want)
		})
	}
}

// Each case has one fault, which must give one message.
func TestProblems(t *testing.T) {
	for _, tt := range []struct {
		name       string
		added      additions
		want, hint string
	}{
		{
			"replicas on an agent", additions{db: "replicas = 2"},
			db + ":4: error: data is an agent, which runs one container whatever replicas says",
			"Keep replicas at 1, or move db to the master.",
		},
		{
			"replicas behind a derived port", additions{web: "replicas = 2", db: "env.WEB = '${service.web.address}'"},
			web + ":4: error: 2 replicas cannot share host port 3000 (" + db + ":4)",
			"Keep replicas at 1, or reach web only from its own VM or through a domain.",
		},
		{
			"one claim twice", additions{web: "claims = ['smtp']", db: "claims = ['smtp']"},
			web + ":4: error: web and db (" + db + `:4) both claim "smtp"`,
			"Only one may run in an environment. Exclude the other.",
		},
		{
			"a wildcard domain", additions{web: "domain = '*.example.test'"},
			web + `:4: error: the wildcard domain "*.example.test" cannot get a certificate`,
			"The controller proves each name over HTTP. List the names in domains.",
		},
		{
			"a second route on the master", additions{web: "domain = 'example.test'\nroutes = ['/a/*', '/b/*']"},
			web + ":5: warning: the master's proxy uses only the first route",
			"Use one pattern that covers all of them.",
		},
		{
			"a relative mount", additions{web: "mounts = ['./conf:/conf']"},
			web + `:4: error: "./conf:/conf" is not a mount`,
			`Write "/path/on/the/vm:/path/in/the/container", with :ro where needed. Nothing is copied to the VM.`,
		},
		{
			"a port on loopback only", additions{web: "env.DB = '${service.db.address}'", db: "extra_ports = ['127.0.0.1:5432:5432']"},
			web + ":4: error: ${service.db.address} needs port 5432 of db, which is published on 127.0.0.1 only (" + db + ":4)",
			"A port of a container has one binding. Remove that one, and it is published on the private address.",
		},
		{
			"a port out of range", additions{web: "env.DB = '${service.db.address:70000}'"},
			web + ":4: error: ${service.db.address:70000} has no valid port",
			"Ports go from 1 to 65535.",
		},
		{
			"a secret in cmd", additions{web: "cmd = ['${secrets.KEY}']"},
			web + ":4: error: ${secrets.KEY} cannot be used here",
			"Secrets go in env values, file contents, credentials and cluster.toml.tmpl. " +
				"Pass it in env, and let the container read it there.",
		},
		{
			"a forwarder's name is taken",
			additions{db: "domain = 'db.example.test'", "manifests/edge/x.toml": "name = 'db-ingress'\nplacement.node = 'edge'"},
			db + ":4: error: this needs a forwarder named db-ingress, and there is already such a service (manifests/edge/x.toml:1)",
			"Rename that service, or remove the repeated entry.",
		},
		{
			"a rule without a source", additions{data: "firewall.ssh.ports = [22]"},
			data + ":5: error: the rule has no source",
			`List who may connect. For everyone, write source = ["0.0.0.0/0"].`,
		},
		{
			"the gateway's address", additions{"vms/more.toml": "[vm]\nflavor = 'm2.small'\nimage = 'u'\nprivate_ip = '10.0.1.1'"},
			"vms/more.toml:4: error: 10.0.1.1 is reserved in 10.0.1.0/24",
			"The first address names the network, the second is its gateway, and the last is for broadcasts. Choose another.",
		},
		{
			"one address twice", additions{"vms/more.toml": "[vm]\nflavor = 'm2.small'\nimage = 'u'\nprivate_ip = '10.0.1.30'"},
			"vms/more.toml:4: error: 10.0.1.30 is also the private address of data (vms/data.toml:4)",
			"Give each VM its own.",
		},
		{
			"a replica's name", additions{web: "replicas = 2", "manifests/edge/x.toml": "name = 'web-1'\nplacement.node = 'edge'"},
			"manifests/edge/x.toml:1: error: web-1 and a replica of web (" + web + ":4) would both be the container orca-web-1",
			"Each would replace the other, and take its volume. Rename one of the two.",
		},
		{
			"a canary's name",
			additions{web: "deploy.strategy = 'canary'", "manifests/edge/x.toml": "name = 'web-canary-0'\nplacement.node = 'edge'"},
			"manifests/edge/x.toml:1: error: web-canary-0 and a canary of web (" + web + ":4) " +
				"would both be the container orca-web-canary-0",
			"Each would replace the other, and take its volume. Rename one of the two.",
		},
		{
			"a variable of Compose", additions{web: "env.A = '${X:-y}'\nenv.B = '$${X:-y}'\ncmd = ['sh', '-ec', 'echo ${X:-y}']"},
			web + ":4: note: the variable X is not filled in, as it would be by Compose",
			"Write the value, ${var.NAME} or ${secrets.NAME}. For the text itself, write $${.",
		},
		{
			"a mirror's scheme", additions{overlay: "registry.'docker.io'.mirror = 'httpx://mirror.example.test'"},
			overlay + ":6: error: mirror is not an http or https URL",
			`Write "https://mirror.example.com", without credentials.`,
		},
		{
			"a copied overlay without a cloud", additions{"overlays/stage/overlay.toml": "env.cluster = 'shop'"},
			overlay + `:1: warning: cluster "shop" is also the cluster of stage`,
			"Each would overwrite the other's services and history. Give each environment its own name. " +
				"If two controllers do have this one, give each its own [ledger] url.",
		},
		{
			"two controllers of one name", additions{"overlays/stage/overlay.toml": "env.cluster = 'shop'\nledger.url = 'other'"},
			overlay + `:1: note: cluster "shop" is also the cluster of stage`,
			"Nothing stops an apply to the other's controller. Give each environment its own name.",
		},
		{
			"a copied overlay", additions{"overlays/stage/overlay.toml": "env.cluster = 'shop'\ncloud.cidr = '10.0.1.0/24'"},
			overlay + `:1: error: cluster "shop" is also the cluster of stage`,
			"Each would take the other's VMs and records for its own. Give each environment its own name.",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			_, problems := renderWith(t, tt.added)
			equalLines(t, describe(problems), []string{tt.want})
			if len(problems) == 1 && problems[0].Hint != tt.hint {
				t.Errorf("the hint is %q, want %q", problems[0].Hint, tt.hint)
			}
		})
	}
}

func TestProblemsComeTogetherInFileOrder(t *testing.T) {
	_, problems := renderWith(t, additions{web: "mounts = ['x']\npublic_ports = ['y']", db: "restart_policy = 'z'"})
	equalLines(t, describe(problems), []string{
		db + `:4: error: restart_policy cannot be "z"`,
		web + `:4: error: "x" is not a mount`,
		web + `:5: error: "y" is not a public port`,
	})
}

func TestAnyLineEnding(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		env, problems := renderWith(t, additions{
			overlay: "dns.zone.'z.test'.template = 'z'", "z": "; a comment" + end + "a A 192.0.2.1" + end + "b A 192.0.2.2",
		})
		if len(problems) > 0 || len(env.Zones[0].Sets) != 2 {
			t.Errorf("with %q: %v, %v", end, env.Zones[0].Sets, describe(problems))
		}
	}
}
