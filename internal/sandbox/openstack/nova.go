package openstack

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const topMicroversion = 93

// microversion returns the x of the 2.x that a request asks for.
func microversion(r *http.Request) int {
	asked := cmp.Or(r.Header.Get("OpenStack-API-Version"), r.Header.Get("X-OpenStack-Nova-API-Version"))
	_, minor, _ := strings.Cut(asked, "2.")
	n, _ := strconv.Atoi(minor) // none is 2.1
	return max(n, 1)
}

type flavor struct {
	named
	VCPUs int `json:"vcpus"`
	RAM   int `json:"ram"`
	Disk  int `json:"disk"`
}

type server struct {
	named
	status, task, fault string
	flavor              *flavor
	image               string // "" if it boots from a volume
	metadata            map[string]string
	userData, console   string
	beforeResize        string // the status to return to; "" once confirmed
	steps               steps
}

func (s *server) exists() bool { return s.status != "DELETED" }

func (c *Cloud) addFlavors() {
	add := func(name string, vcpus, gib, disk int) {
		c.flavors.add(&flavor{named{c.newID(), name}, vcpus, gib * 1024, disk})
	}
	for _, family := range []struct {
		letter string
		gib    int
	}{{"", 4}, {"c", 2}, {"r", 8}} {
		for i, size := range []string{"tiny", "small", "medium", "large", "xlarge"} {
			n := 1 << i
			add("m1"+family.letter+"."+size, n, n*family.gib, 50)
			add("m2"+family.letter+"."+size, n, n*family.gib, 50)
			add("l1"+family.letter+"."+size, n, n*family.gib, n*25)
		}
	}
	add("SCS-1V-2", 1, 2, 0)
	add("SCS-2V-8", 2, 8, 0)
	add("SCS-2V-4-20s", 2, 4, 20)
	add("SCS-4V-16-100s", 4, 16, 100)
}

func (c *Cloud) serveNova() {
	c.addFlavors()
	const root = " /compute/v2.1"
	c.handle("GET"+root+"/flavors/detail", func(r *http.Request) reply { return listed(c, r, "flavors", c.flavors, asIs) })
	c.handle("GET"+root+"/flavors/{id}", withRow(&c.flavors, func(_ *http.Request, f *flavor) reply { return ok(doc{"flavor": f}) }))
	c.handle("GET"+root+"/limits", func(*http.Request) reply {
		used := c.used()
		return ok(doc{"limits": doc{"rate": []doc{}, "absolute": doc{
			"maxTotalInstances": c.quotas["instances"], "totalInstancesUsed": used["instances"],
			"maxTotalCores": c.quotas["cores"], "totalCoresUsed": used["cores"],
			"maxTotalRAMSize": c.quotas["ram"], "totalRAMUsed": used["ram"],
		}}})
	})
	c.handle("GET"+root+"/servers", func(r *http.Request) reply {
		rows := c.servers.where(func(s *server) bool { return s.exists() && s.status == cmp.Or(r.URL.Query().Get("status"), s.status) })
		return listed(c, r, "servers", rows, func(s *server) any {
			defer s.steps.advance()
			return s.named
		})
	})
	c.handle("GET"+root+"/servers/detail", c.listServers)
	c.handle("GET"+root+"/servers/{id}", withRow(&c.servers, func(r *http.Request, s *server) reply {
		return ok(doc{"server": c.readServer(r, s)})
	}))
	c.handle("POST"+root+"/servers", withBody("server", c.createServer))
	c.handle("DELETE"+root+"/servers/{id}", withRow(&c.servers, c.deleteServer))
	c.handle("POST"+root+"/servers/{id}/action", withRow(&c.servers, c.act))
	c.handle("POST"+root+"/servers/{id}/metadata", withRowAndBody(&c.servers, "metadata", func(s *server, more *map[string]string) reply {
		if out := s.permits("update metadata", "ACTIVE", "PAUSED", "SUSPENDED", "SHUTOFF"); out.failed() {
			return out
		}
		return addMetadata(&s.metadata, *more)
	}))
	c.handle("POST"+root+"/servers/{id}/os-interface", withRowAndBody(&c.servers, "interfaceAttachment", c.attachPort))
	c.handle("POST"+root+"/servers/{id}/os-volume_attachments", withRowAndBody(&c.servers, "volumeAttachment", c.attachVolume))
	c.handle("DELETE"+root+"/servers/{id}/os-volume_attachments/{volume}", withRow(&c.servers, c.detachVolume))
}

// listServers takes name for an unanchored pattern, and ignores other filters.
func (c *Cloud) listServers(r *http.Request) reply {
	name, err := regexp.Compile(r.URL.Query().Get("name"))
	if err != nil {
		return badRequest("Invalid input for query parameters name.")
	}
	// A server shows as DELETED only to one who asks for it alone.
	c.servers = c.servers.where((*server).exists)
	rows := c.servers.where(func(s *server) bool { return name.MatchString(s.Name) })
	return listed(c, r, "servers", rows, func(s *server) any { return c.readServer(r, s) })
}

// readServer returns the server as it is, and then lets it move on.
func (c *Cloud) readServer(r *http.Request, s *server) doc {
	defer s.steps.advance()
	addresses := map[string][]doc{}
	for _, p := range c.ports.where(func(p *port) bool { return p.DeviceID == s.ID }) {
		name := c.networks.byID(p.NetworkID).Name
		for _, f := range p.FixedIPs {
			addresses[name] = append(addresses[name], doc{"addr": f.Address, "version": 4, "OS-EXT-IPS:type": "fixed"})
		}
		if ip := c.ipOf(p); ip != nil {
			addresses[name] = append(addresses[name], doc{"addr": ip.Address, "version": 4, "OS-EXT-IPS:type": "floating"})
		}
	}
	view := doc{
		"id": s.ID, "name": s.Name, "tenant_id": projectID, "status": s.status, "OS-EXT-STS:task_state": nil,
		"metadata": s.metadata, "addresses": addresses, "image": "", "flavor": doc{"id": s.flavor.ID},
	}
	disks := []doc{}
	for _, v := range c.volumes.where(func(v *volume) bool { return v.server == s }) {
		disks = append(disks, doc{"id": v.ID, "delete_on_termination": v.ephemeral})
	}
	view["os-extended-volumes:volumes_attached"] = disks
	if s.task != "" {
		view["OS-EXT-STS:task_state"] = s.task
	}
	if s.image != "" {
		view["image"] = doc{"id": s.image}
	}
	if microversion(r) >= 47 {
		view["flavor"] = doc{"original_name": s.flavor.Name, "vcpus": s.flavor.VCPUs, "ram": s.flavor.RAM, "disk": s.flavor.Disk}
	}
	if s.status == "ERROR" {
		view["fault"] = doc{"code": http.StatusInternalServerError, "message": s.fault}
	}
	return view
}

type serverRequest struct {
	Name, ImageRef, FlavorRef string
	Metadata                  map[string]string
	UserData                  string `json:"user_data"`
	Networks                  []struct {
		Port, UUID string
		FixedIP    netip.Addr `json:"fixed_ip"`
	}
	Disks []struct {
		Source      string `json:"source_type"`
		Destination string `json:"destination_type"`
		UUID        string
		Size        int  `json:"volume_size"`
		Ephemeral   bool `json:"delete_on_termination"`
	} `json:"block_device_mapping_v2"`
}

func addMetadata(to *map[string]string, more map[string]string) reply {
	merged := map[string]string{}
	maps.Copy(merged, *to)
	maps.Copy(merged, more)
	*to = merged
	return ok(doc{"metadata": merged})
}

var metadataKey = regexp.MustCompile(`^[a-zA-Z0-9_:. -]{1,255}$`)

func (c *Cloud) createServer(_ *http.Request, in *serverRequest) reply {
	userData, err := base64.StdEncoding.DecodeString(in.UserData)
	if err != nil || len(in.UserData) > 65535 {
		return badRequest("Invalid input for field/attribute user_data. Value: %s.", in.UserData)
	}
	for key, value := range in.Metadata {
		if !metadataKey.MatchString(key) || len(value) > 255 {
			return badRequest("Invalid input for field/attribute metadata.")
		}
	}
	s := &server{
		named: named{c.newID(), in.Name}, status: "BUILD", task: "scheduling",
		flavor: c.flavors.byID(in.FlavorRef), image: in.ImageRef, metadata: in.Metadata, userData: string(userData),
	}
	if s.flavor == nil {
		return badRequest("Flavor %s could not be found.", in.FlavorRef)
	}
	var ports []*port
	for _, n := range in.Networks {
		p := c.ports.byID(n.Port)
		if n.Port == "" {
			p = &port{NetworkID: n.UUID, FixedIPs: []fixedIP{{Address: n.FixedIP}}, ephemeral: true}
			if out := c.createPort(nil, p); out.failed() {
				return out
			}
		}
		if out := freePort(p, n.Port); out.failed() {
			return out
		}
		ports = append(ports, p)
	}
	root, volumes, out := c.disks(in)
	switch {
	case out.failed():
		return out
	case root == nil && c.images.byID(in.ImageRef) == nil:
		return badRequest("Can not find requested image")
	case root == nil && s.flavor.Disk == 0:
		return forbidden("Only volume-backed servers are allowed for flavors with zero disk.")
	case c.exceeds("instances", 1), c.exceeds("cores", s.flavor.VCPUs), c.exceeds("ram", s.flavor.RAM):
		return forbidden("Quota exceeded for instances, cores or ram.")
	}

	for _, v := range volumes {
		v.reserve(s)
	}
	fault := c.bootFault
	c.bootFault = ""
	s.steps.then(func() {
		if fault != "" {
			s.status, s.task, s.fault, s.steps = "ERROR", "", fault, nil
			return
		}
		s.task = "spawning"
		for _, p := range ports {
			p.plug(s)
		}
	}, func() {
		if root != nil {
			c.volumes.add(root).reserve(s)
			root.attach()
		}
		for _, v := range volumes {
			v.attach()
		}
		s.status, s.task = "ACTIVE", ""
	})
	c.servers.add(s)
	return accepted(doc{"server": doc{"id": s.ID, "adminPass": fmt.Sprintf("admin-pass-%d", c.serial)}})
}

// disks returns the volume to boot from, which is yet to be added, and the others.
func (c *Cloud) disks(in *serverRequest) (root *volume, others []*volume, out reply) {
	for _, disk := range in.Disks {
		switch v := c.volumes.byID(disk.UUID); {
		case disk.Source == "image" && c.images.byID(disk.UUID) == nil:
			return nil, nil, badRequest("Block Device Mapping is Invalid: failed to get image %s.", disk.UUID)
		case disk.Source == "image" && disk.Destination == "volume":
			root = &volume{named: named{ID: c.newID()}, Size: disk.Size, Bootable: true, ephemeral: disk.Ephemeral}
		case disk.Source == "image":
		case v == nil || v.Status != "available":
			return nil, nil, badRequest("Invalid volume: %s must exist and be available.", disk.UUID)
		default:
			v.ephemeral = disk.Ephemeral
			others = append(others, v)
		}
	}
	return root, others, reply{}
}

func freePort(p *port, id string) reply {
	switch {
	case p == nil:
		return badRequest("Port id %s could not be found.", id)
	case p.DeviceID != "":
		return conflict("", "Port %s is still in use.", id)
	}
	return reply{}
}

func (c *Cloud) deleteServer(_ *http.Request, s *server) reply {
	if s.task == "deleting" || !s.exists() {
		return noContent()
	}
	s.task, s.steps = "deleting", nil
	s.steps.then(func() {
		s.status, s.task = "DELETED", ""
		for _, p := range c.ports.where(func(p *port) bool { return p.DeviceID == s.ID }) {
			p.DeviceID, p.DeviceOwner = "", ""
			if p.ephemeral {
				c.deletePort(nil, p)
			}
		}
		for _, v := range c.volumes.where(func(v *volume) bool { return v.server == s }) {
			v.release()
			if v.ephemeral {
				c.volumes.remove(v)
			}
		}
	})
	// It shows as DELETED for two reads, so that a client can meet it again.
	s.steps.then(func() {}, func() { c.servers.remove(s) })
	return noContent()
}

// permits refuses an action unless the server is idle in one of the states.
func (s *server) permits(action string, states ...string) reply {
	if s.task != "" || !slices.Contains(states, s.status) {
		return conflict("", "Cannot '%s' instance %s while it is in state %s %s", action, s.ID, s.status, s.task)
	}
	return reply{}
}

type portAttachment struct {
	PortID string `json:"port_id"`
}

func (c *Cloud) attachPort(s *server, in *portAttachment) reply {
	p := c.ports.byID(in.PortID)
	for _, out := range []reply{s.permits("attach_interface", "ACTIVE", "PAUSED", "SHUTOFF"), freePort(p, in.PortID)} {
		if out.failed() {
			return out
		}
	}
	p.plug(s)
	return ok(doc{"interfaceAttachment": doc{"port_id": p.ID, "net_id": p.NetworkID}})
}

func (c *Cloud) attachVolume(s *server, in *struct{ VolumeID string }) reply {
	v := c.volumes.byID(in.VolumeID)
	switch out := s.permits("attach_volume", "ACTIVE", "PAUSED", "SHUTOFF", "VERIFY_RESIZE"); {
	case v == nil:
		return notFound(in.VolumeID)
	case out.failed():
		return out
	case v.Status != "available":
		return badRequest("Invalid volume: its status must be available, and is %s.", v.Status)
	}
	v.reserve(s)
	v.steps.then(func() { v.Status = "attaching" }, v.attach)
	return ok(doc{"volumeAttachment": doc{"id": v.ID, "volumeId": v.ID, "serverId": s.ID, "device": "/dev/sdb"}})
}

func (c *Cloud) detachVolume(r *http.Request, s *server) reply {
	v := c.volumes.byID(r.PathValue("volume"))
	switch out := s.permits("detach_volume", "ACTIVE", "PAUSED", "SHUTOFF", "VERIFY_RESIZE"); {
	case v == nil || v.server != s:
		return notFound(r.PathValue("volume"))
	case v.Bootable:
		return badRequest("Cannot detach a root device volume")
	case out.failed():
		return out
	case v.Status != "in-use":
		return badRequest("Invalid volume: its status must be in-use, and is %s.", v.Status)
	}
	v.Status, v.ephemeral = "detaching", false
	v.steps.then(v.release)
	return accepted(nil)
}
