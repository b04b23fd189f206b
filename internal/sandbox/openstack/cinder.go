package openstack

import "net/http"

type volume struct {
	named
	Status      string            `json:"status"`
	Size        int               `json:"size"`
	Bootable    bool              `json:"bootable,string"`
	Metadata    map[string]string `json:"metadata"`
	Attachments []attachment      `json:"attachments"`
	Created     string            `json:"created_at,omitempty"`
	Updated     string            `json:"updated_at,omitempty"`

	server    *server // from the moment it is reserved
	ephemeral bool    // deleted with its server
	steps     steps
	seen      string // the status at Updated
}

type attachment struct {
	ServerID string `json:"server_id"`
	VolumeID string `json:"volume_id"`
}

func (v *volume) reserve(s *server) { v.Status, v.server = "reserved", s }
func (v *volume) attach()           { v.Status, v.Attachments = "in-use", []attachment{{v.server.ID, v.ID}} }
func (v *volume) release() {
	v.Status, v.Attachments, v.server, v.steps = "available", []attachment{}, nil, nil
}

// readVolume returns the volume as it is, and then lets it move on.
func (c *Cloud) readVolume(v *volume) any {
	defer v.steps.advance()
	if v.seen != v.Status {
		v.seen, v.Updated = v.Status, c.timestamp()
	}
	return *v
}

func overLimit() reply {
	return fault(http.StatusRequestEntityTooLarge, "", "VolumeSizeExceedsAvailableQuota: the request exceeds the project's quota.")
}

func (c *Cloud) serveCinder() {
	const root = " /volume/v3/" + projectID
	c.handle("GET"+root+"/limits", func(*http.Request) reply {
		used := c.used()
		return ok(doc{"limits": doc{"rate": []doc{}, "absolute": doc{
			"maxTotalVolumes": c.quotas["volumes"], "totalVolumesUsed": used["volumes"],
			"maxTotalVolumeGigabytes": c.quotas["gigabytes"], "totalGigabytesUsed": used["gigabytes"],
		}}})
	})
	c.handle("GET"+root+"/volumes/detail", func(r *http.Request) reply {
		return listed(c, r, "volumes", c.volumes, c.readVolume)
	})
	c.handle("GET"+root+"/volumes/{id}", withRow(&c.volumes, func(_ *http.Request, v *volume) reply {
		return ok(doc{"volume": c.readVolume(v)})
	}))
	c.handle("POST"+root+"/volumes", withBody("volume", c.createVolume))
	c.handle("POST"+root+"/volumes/{id}/metadata", withRowAndBody(&c.volumes, "metadata", func(v *volume, more *map[string]string) reply {
		return addMetadata(&v.Metadata, *more)
	}))
	c.handle("POST"+root+"/volumes/{id}/action", withRowAndBody(&c.volumes, "os-extend", c.extendVolume))
	c.handle("DELETE"+root+"/volumes/{id}", withRow(&c.volumes, func(_ *http.Request, v *volume) reply {
		if v.Status != "available" && v.Status != "error" {
			return badRequest("Invalid volume: its status must be available or error, and it must not be attached.")
		}
		v.Status = "deleting"
		v.steps.then(func() { c.volumes.remove(v) })
		return accepted(nil)
	}))
}

func (c *Cloud) createVolume(_ *http.Request, v *volume) reply {
	switch {
	case v.Size < 1:
		return badRequest("Invalid input for field/attribute size.")
	case c.exceeds("volumes", 1), c.exceeds("gigabytes", v.Size):
		return overLimit()
	}
	v.ID, v.Status, v.Attachments, v.Created = c.newID(), "creating", []attachment{}, c.timestamp()
	v.steps.then(v.release)
	return accepted(doc{"volume": c.volumes.add(v)})
}

type extension struct {
	Size int `json:"new_size"`
}

func (c *Cloud) extendVolume(v *volume, to *extension) reply {
	switch {
	case v.Status != "available":
		return badRequest("Invalid volume: its status must be available to extend, and is %s.", v.Status)
	case to.Size <= v.Size:
		return badRequest("Invalid input received: the new size must be greater than the current one.")
	case c.exceeds("gigabytes", to.Size-v.Size):
		return overLimit()
	}
	v.Status = "extending"
	v.steps.then(func() { v.Status, v.Size = "available", to.Size })
	return accepted(nil)
}
