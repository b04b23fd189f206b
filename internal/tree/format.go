package tree

import "yourplatform.com/orca/internal/resource"

// Service is a service as a manifest writes it: the controller's keys and ours.
type Service struct {
	resource.Spec
	Protect     *bool         `toml:"protect" doc:"Removal needs --allow-destroy. Default: true for a service with a volume."`
	Claims      []string      `toml:"claims" doc:"Roles that no other service of the environment may claim. Keeps replicas at 1."`
	Plaintext   []string      `toml:"plaintext" doc:"Variables that may hold a literal credential."`
	InitOnly    []string      `toml:"init_only" doc:"Variables that the image reads only when its volume is new. A changed secret in one needs --rotated."`
	PrivatePort resource.Port `toml:"private_port" doc:"The number under which port is published on the VM's private address. Default: port."`
	PublicPorts []Scalar      `toml:"public_ports" doc:"Ports to reach from the internet, as [public:]container[/udp]."`
}

// VM is the [vm] table of a file in vms/.
type VM struct {
	Name      string              `toml:"name" doc:"The file's name, the hostname and the node's name."`
	Flavor    string              `toml:"flavor" required:"true" doc:"The OpenStack flavor, such as m2.small."`
	Image     string              `toml:"image" required:"true" doc:"The image of that exact name, else its newest dated upload."`
	PrivateIP string              `toml:"private_ip" required:"true" doc:"A fixed address in the environment's CIDR."`
	PublicIP  bool                `toml:"public_ip" doc:"Gives the VM a floating IP, which outlives the server."`
	Role      string              `toml:"role" enum:"master,agent" doc:"The controller runs on the one master. Default: agent."`
	RootGB    int                 `toml:"root_gb" doc:"Boots from a volume of this size, as a flavor without a disk must."`
	Volumes   map[string]Volume   `toml:"volumes" doc:"Data disks, by name."`
	Firewall  map[string]Firewall `toml:"firewall" doc:"Rules beyond the derived ones, by name."`
}

// Volume is a data disk of a VM.
type Volume struct {
	SizeGB int    `toml:"size_gb" required:"true" doc:"The size. A volume can grow, and never shrinks."`
	Mount  string `toml:"mount" doc:"Where it is mounted, such as /var/lib/docker."`
}

// Firewall is a rule of a VM.
type Firewall struct {
	Protocol string   `toml:"protocol" enum:"tcp,udp,icmp" doc:"Default: tcp."`
	Ports    []Scalar `toml:"ports" doc:"Numbers, or ranges such as \"30000-30100\". Not for icmp."`
	Source   []string `toml:"source" doc:"CIDRs, addresses or names of VMs."`
}

// Overlay is overlays/<env>/overlay.toml.
type Overlay struct {
	Env        Env                     `toml:"env" doc:"What the environment selects."`
	Vars       map[string]Scalar       `toml:"vars" doc:"Values for ${var.NAME}."`
	Defaults   *Service                `toml:"defaults" doc:"Merged under every service."`
	Service    map[string]ServicePatch `toml:"service" doc:"Merged over the service of that name."`
	VM         map[string]VMPatch      `toml:"vm" doc:"Merged over the VM of that name."`
	Controller Controller              `toml:"controller" doc:"The Orca controller."`
	Secrets    Secrets                 `toml:"secrets" doc:"Where ${secrets.NAME} comes from."`
	Cloud      *Cloud                  `toml:"cloud" doc:"OpenStack. Without this table no VM is managed."`
	DNS        *DNS                    `toml:"dns" doc:"PowerDNS. Without this table no record is managed."`
	Ledger     Ledger                  `toml:"ledger" doc:"Where the lock and the history are kept."`
}

// ServicePatch is an overlay's entry for a service.
type ServicePatch struct {
	Service
	Unset []string `toml:"unset" doc:"Paths of keys to remove, such as env.DEBUG."`
}

// VMPatch is an overlay's entry for a VM.
type VMPatch struct {
	VM
	Unset []string `toml:"unset" doc:"Paths of keys to remove, such as firewall.ssh."`
}

// Env is an overlay's [env] table.
type Env struct {
	Cluster      string            `toml:"cluster" doc:"The controller's cluster name, and the owner of all that is created. Default: the folder's name; required with [cloud] or [dns]."`
	Include      []string          `toml:"include" doc:"Folders of manifests/, and the VMs of those names. Default: all."`
	Exclude      []string          `toml:"exclude" doc:"Names of services, or globs."`
	Place        map[string]string `toml:"place" doc:"Runs a folder's services on another VM."`
	Ingress      string            `toml:"ingress" doc:"The VM that serves the domains and public ports of VMs with no public address."`
	IngressImage string            `toml:"ingress_image" doc:"The socat image of its forwarders."`
	Local        bool              `toml:"local" doc:"No VMs, DNS or hosts: every service goes unpinned to one controller, on one network."`
}

// Controller is an overlay's [controller] table.
type Controller struct {
	Settle  string `toml:"settle" doc:"How long a service must stay running to count as healthy. Default: 10s."`
	Timeout string `toml:"timeout" doc:"How long one service may take. Default: 15m."`
}

// Secrets is an overlay's [secrets] table.
type Secrets struct {
	File        string `toml:"file" doc:"A dotenv file of the tree, instead of Infisical."`
	Project     string `toml:"project" doc:"The id of the Infisical project. Default: INFISICAL_PROJECT_ID."`
	Environment string `toml:"environment" doc:"The Infisical environment. Default: the folder's name."`
	Path        string `toml:"path" doc:"The Infisical folder. Default: /."`
}

// Cloud is an overlay's [cloud] table.
type Cloud struct {
	Name            string   `toml:"name" doc:"The entry of clouds.yaml. Default: OS_CLOUD, then the OS_* variables."`
	CIDR            string   `toml:"cidr" required:"true" doc:"The private network, such as 10.0.1.0/24."`
	ExternalNetwork string   `toml:"external_network" doc:"Where the router and floating IPs attach. Default: ext-net."`
	SSHKeys         []string `toml:"ssh_keys" doc:"Public keys that may log in to new VMs."`
}

// DNS is an overlay's [dns] table.
type DNS struct {
	Zone map[string]Zone `toml:"zone" doc:"The zones in which the environment owns records, by name."`
}

// Zone is an entry of [dns.zone].
type Zone struct {
	Template string `toml:"template" doc:"A zone file with references. Without it there are only derived records."`
}

// Ledger is an overlay's [ledger] table.
type Ledger struct {
	URL string `toml:"url" doc:"s3://bucket/prefix, or a folder. Default: .orca-ledger in the tree."`
}
