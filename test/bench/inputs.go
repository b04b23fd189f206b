package main

import (
	_ "embed"
	"fmt"
	"strings"
)

// The inputs come in pairs that ask the same of orca and of its peer.

// images is how many the services share. With one each, kustomize would spend
// nearly all its time on matching every tag against every Deployment.
const images = 10

// serviceTree has one manifest for each service. The overlay gives each another
// image tag, and every tenth more replicas, more memory and another variable.
func serviceTree(services int) files {
	const manifest = `[[service]]
name = "%[1]s"
image = "%[2]s:dev"
replicas = 1
port = 8080

[service.placement]
node = "main"

[service.resources]
cpu = 0.5
memory = "256Mi"

[service.readiness]
path = "/healthz"
port = 8080

[service.env]
LOG_LEVEL = "debug"
SERVICE_NAME = "%[1]s"
`
	tree := files{}
	var overlay strings.Builder
	for i := range services {
		name := serviceName(i)
		tree["manifests/main/"+name+".toml"] = fmt.Sprintf(manifest, name, imageName(i))
		fmt.Fprintf(&overlay, "[service.%s]\nimage = \"%s:v1.2.3\"\n", name, imageName(i))
		if i%10 == 0 {
			overlay.WriteString("replicas = 3\nresources.memory = \"1Gi\"\nenv.LOG_LEVEL = \"warn\"\n")
		}
	}
	tree["overlays/prod/overlay.toml"] = overlay.String()
	return tree
}

// kustomizeTree is serviceTree as Deployments.
func kustomizeTree(services int) files {
	const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: app
          image: %[2]s:dev
          ports: [{containerPort: 8080}]
          resources: {limits: {cpu: 500m, memory: 256Mi}}
          readinessProbe: {httpGet: {path: /healthz, port: 8080}}
          env: [{name: LOG_LEVEL, value: debug}, {name: SERVICE_NAME, value: %[1]s}]
`
	const patch = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: app
          resources: {limits: {memory: 1Gi}}
          env: [{name: LOG_LEVEL, value: warn}]
`
	tree := files{}
	var resources, tags, patches strings.Builder
	for i := range services {
		name := serviceName(i)
		tree["base/"+name+".yaml"] = fmt.Sprintf(deployment, name, imageName(i))
		fmt.Fprintf(&resources, "- %s.yaml\n", name)
		if i < images {
			fmt.Fprintf(&tags, "- {name: %s, newTag: v1.2.3}\n", imageName(i))
		}
		if i%10 == 0 {
			tree["prod/"+name+".yaml"] = fmt.Sprintf(patch, name)
			fmt.Fprintf(&patches, "- path: %s.yaml\n", name)
		}
	}
	tree["base/kustomization.yaml"] = "resources:\n" + resources.String()
	tree["prod/kustomization.yaml"] = "resources: [../base]\nimages:\n" + tags.String() + "patches:\n" + patches.String()
	return tree
}

func serviceName(i int) string { return fmt.Sprintf("svc-%04d", i) }
func imageName(i int) string   { return fmt.Sprintf("registry.example/app-%d", i%images) }

// publicKey is one whose private half was not kept.
const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA8JQazKiyN0rMEVYzAGZqjdyQZbcpCnDeOtN9e3kBmB"

//go:embed main.tf
var mainTF string

// vmTree has VMs with a fixed address, six rules and a floating IP each, as mainTF does.
func vmTree(vms int) files {
	const vm = `[vm]
role = %q
flavor = "m2.tiny"
image = "Ubuntu Noble 24.04"
private_ip = "10.0.0.%d"
public_ip = true
firewall.open = { ports = [22, 80, 443, 5432, 8080, 9100], source = ["0.0.0.0/0"] }
`
	tree := files{
		"manifests/README.md": "No services.\n",
		"overlays/prod/overlay.toml": fmt.Sprintf(`env.cluster = "bench"
cloud = { cidr = "10.0.0.0/24", external_network = "ext-net", ssh_keys = [%q] }
`, publicKey),
	}
	role := "master"
	for i := range vms {
		tree[fmt.Sprintf("vms/vm-%d.toml", i)], role = fmt.Sprintf(vm, role, 10+i), "agent"
	}
	return tree
}

// publishedTree has services with a domain and a secret each, on one VM.
func publishedTree(services int) files {
	const manifest = `name = "%[1]s"
image = "registry.example/%[1]s:1"
port = 8080
domain = "%[1]s.example.test"
placement.node = "vm-0"
resources.memory = "16Mi"
env.TOKEN = "${secrets.TOKEN_%[2]d}"
`
	tree := vmTree(1)
	tree["zone"] = "@ SOA ns.example.net. admin.example.net. 1 3600 600 604800 60\n@ NS ns.example.net.\n"
	tree["overlays/prod/overlay.toml"] += "controller.settle = \"0s\"\n" +
		"secrets.environment = \"prod\"\n" +
		"dns.zone.\"example.test\".template = \"zone\"\n"
	for i := range services {
		tree["manifests/vm-0/"+serviceName(i)+".toml"] = fmt.Sprintf(manifest, serviceName(i), i)
	}
	return tree
}
