// Package openstack simulates one project of an OpenStack cloud: as much of
// Keystone, Nova, Neutron, Cinder and Glance as orca uses, with the flavors and
// images of the test lab and the traps of OpenStack Zed.
//
// Nothing depends on the clock. Whatever takes time on a real cloud moves one
// step each time that its server or volume is read.
package openstack

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	region    = "fes"
	projectID = "0123456789abcdef0123456789abcdef"
	// account is the name of the user, the project and the application
	// credential, and also their password and secret.
	account = "sandbox"
)

// A Cloud is an http.Handler for all five services. It is safe for concurrent use.
type Cloud struct {
	mux *http.ServeMux

	mu       sync.Mutex
	serial   int
	tokens   map[string]bool // valid tokens, and whether each is scoped to the project
	quotas   map[string]int
	pageSize int
	age      time.Duration // see Pass

	bootFault  string
	failResize bool

	flavors  table[flavor]
	images   table[image]
	servers  table[server]
	volumes  table[volume]
	networks table[network]
	subnets  table[subnet]
	routers  table[router]
	ports    table[port]
	groups   table[group]
	ips      table[floatingIP]
}

// New returns a cloud whose project is empty.
func New() *Cloud {
	c := &Cloud{
		mux: http.NewServeMux(), tokens: map[string]bool{}, pageSize: 1000,
		quotas: map[string]int{
			"instances": 60, "cores": 60, "ram": 245760, "volumes": 1024, "gigabytes": 1000,
			"network": 1024, "subnet": 1024, "router": 128, "port": 1024, "floatingip": 50,
			"security_group": 1024, "security_group_rule": 2048,
		},
	}
	c.serveKeystone()
	c.serveGlance()
	c.serveNova()
	c.serveCinder()
	c.serveNetworks()
	c.servePorts()
	c.serveGroups()
	return c
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// Env returns the OS_* variables for this cloud when it is served at baseURL.
func (*Cloud) Env(baseURL string) map[string]string {
	return map[string]string{
		"OS_AUTH_URL":                      baseURL + "/identity/v3",
		"OS_AUTH_TYPE":                     "v3applicationcredential",
		"OS_APPLICATION_CREDENTIAL_ID":     account,
		"OS_APPLICATION_CREDENTIAL_SECRET": account,
		"OS_REGION_NAME":                   region,
	}
}

// A Server is a copy of what the cloud knows about one.
type Server struct {
	ID, Name, Status, Flavor string
	Metadata                 map[string]string
	PrivateIP, FloatingIP    string
	UserData                 string         // decoded
	Volumes                  map[string]int // the GB of each that is attached, by its ID
}

// Servers returns the project's servers, by name. It does not count as reading them.
func (c *Cloud) Servers() []Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Server
	for _, s := range c.servers.where((*server).exists) {
		out := Server{
			ID: s.ID, Name: s.Name, Status: s.status, Flavor: s.flavor.Name, Metadata: maps.Clone(s.metadata), UserData: s.userData,
		}
		if p := c.ports.find(func(p *port) bool { return p.DeviceID == s.ID && len(p.FixedIPs) > 0 }); p != nil {
			out.PrivateIP = p.FixedIPs[0].Address.String()
			if ip := c.ipOf(p); ip != nil {
				out.FloatingIP = ip.Address.String()
			}
		}
		out.Volumes = map[string]int{}
		for _, v := range c.volumes.where(func(v *volume) bool { return v.server == s && len(v.Attachments) > 0 }) {
			out.Volumes[v.ID] = v.Size
		}
		all = append(all, out)
	}
	slices.SortStableFunc(all, func(a, b Server) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// SetConsole sets a server's console log. It panics if there is no such server.
func (c *Cloud) SetConsole(serverID, text string) {
	c.locked(func() { c.servers.byID(serverID).console = text })
}

// BreakServer puts a server in state ERROR. It panics if there is no such server.
func (c *Cloud) BreakServer(serverID, fault string) {
	c.locked(func() {
		s := c.servers.byID(serverID)
		s.status, s.task, s.fault, s.steps = "ERROR", "", fault, nil
	})
}

// BreakVolume gives the volume of that name a status such as "error". It panics
// if there is no such volume.
func (c *Cloud) BreakVolume(name, status string) {
	c.locked(func() { c.volumes.find(func(v *volume) bool { return v.Name == name }).Status = status })
}

// FailNextBoot makes the next new server end in state ERROR.
func (c *Cloud) FailNextBoot(fault string) { c.locked(func() { c.bootFault = fault }) }

// FailNextResize makes the next resize find no host, which looks like success.
func (c *Cloud) FailNextResize() { c.locked(func() { c.failResize = true }) }

// Pass moves on the cloud's clock, which otherwise stands still and only dates volumes.
func (c *Cloud) Pass(d time.Duration) { c.locked(func() { c.age += d }) }

func (c *Cloud) timestamp() string {
	return time.Date(2025, time.September, 1, 0, 0, 0, 0, time.UTC).Add(c.age).Format("2006-01-02T15:04:05.000000")
}

// ExpireTokens ends all logins.
func (c *Cloud) ExpireTokens() { c.locked(func() { clear(c.tokens) }) }

// SetPageSize sets the most that one page of any list holds.
func (c *Cloud) SetPageSize(n int) { c.locked(func() { c.pageSize = n }) }

// SetQuota sets a limit, or lifts it with -1. The names are OpenStack's:
// instances, cores, ram, volumes, gigabytes, network, subnet, router, port,
// floatingip, security_group and security_group_rule.
func (c *Cloud) SetQuota(name string, limit int) { c.locked(func() { c.quotas[name] = limit }) }

// UploadImage adds an image and returns its ID.
func (c *Cloud) UploadImage(name string) (id string) {
	c.locked(func() { id = c.addImage(name).ID })
	return id
}

// HideImage takes an image off the list, as SysEleven does with an old upload.
func (c *Cloud) HideImage(name string) {
	c.locked(func() { c.images.remove(c.images.find(func(i *image) bool { return i.Name == name })) })
}

func (c *Cloud) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// newID returns a UUID that is the same from run to run. It differs from the
// others in its first digits, which are all that a guest sees of a volume's.
func (c *Cloud) newID() string {
	c.serial++
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", c.serial, c.serial)
}

// used returns how much of each quota the project has taken.
func (c *Cloud) used() map[string]int {
	used := map[string]int{
		"volumes": len(c.volumes), "network": len(c.networks) - 1, "subnet": len(c.subnets),
		"router": len(c.routers), "port": len(c.ports), "floatingip": len(c.ips), "security_group": len(c.groups),
	}
	for _, s := range c.servers.where((*server).exists) {
		used["instances"]++
		used["cores"] += s.flavor.VCPUs
		used["ram"] += s.flavor.RAM
	}
	for _, v := range c.volumes {
		used["gigabytes"] += v.Size
	}
	for _, g := range c.groups {
		used["security_group_rule"] += len(g.Rules)
	}
	return used
}

// exceeds reports whether n more would pass a quota.
func (c *Cloud) exceeds(quota string, n int) bool {
	return n > 0 && c.quotas[quota] >= 0 && c.used()[quota]+n > c.quotas[quota]
}
