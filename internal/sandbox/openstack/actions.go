package openstack

import (
	"encoding/json"
	"net/http"
)

type action struct {
	FlavorRef string
	ImageRef  string
}

// act serves the requests that name an action as their only key.
func (c *Cloud) act(r *http.Request, s *server) reply {
	var body map[string]action
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return badRequest("Malformed request body.")
	}
	for name, in := range body {
		switch name {
		case "os-getConsoleOutput":
			return ok(doc{"output": s.console})
		case "os-stop":
			return s.move(name, "ACTIVE", "powering-off", "SHUTOFF")
		case "os-start":
			return s.move(name, "SHUTOFF", "powering-on", "ACTIVE")
		case "pause":
			return s.move(name, "ACTIVE", "pausing", "PAUSED")
		case "unpause":
			return s.move(name, "PAUSED", "unpausing", "ACTIVE")
		case "suspend":
			return s.move(name, "ACTIVE", "suspending", "SUSPENDED")
		case "resume":
			return s.move(name, "SUSPENDED", "resuming", "ACTIVE")
		case "shelve":
			return s.move(name, "ACTIVE", "shelving", "SHELVED_OFFLOADED")
		case "unshelve":
			return s.move(name, "SHELVED_OFFLOADED", "unshelving", "ACTIVE")
		case "rebuild":
			out := s.move(name, "ACTIVE", "rebuilding", "ACTIVE")
			if !out.failed() {
				s.status, s.image, out.body = "REBUILD", in.ImageRef, doc{"server": s.named}
			}
			return out
		case "resize":
			return c.resize(s, c.flavors.byID(in.FlavorRef))
		case "confirmResize":
			return s.confirmResize()
		}
	}
	return badRequest("There is no such action.")
}

func (s *server) move(action, from, task, to string) reply {
	if out := s.permits(action, from); out.failed() {
		return out
	}
	s.task = task
	s.steps.then(func() { s.status, s.task = to, "" })
	return accepted(nil)
}

func (c *Cloud) resize(s *server, to *flavor) reply {
	switch out := s.permits("resize", "ACTIVE", "SHUTOFF"); {
	case out.failed():
		return out
	case to == nil:
		return badRequest("Invalid flavorRef provided.")
	case to == s.flavor:
		return badRequest("When resizing, instances must change flavor!")
	case s.image != "" && to.Disk < s.flavor.Disk:
		return badRequest("Unable to resize disk down.")
	case c.exceeds("cores", to.VCPUs-s.flavor.VCPUs), c.exceeds("ram", to.RAM-s.flavor.RAM):
		return forbidden("Quota exceeded for cores or ram.")
	}
	before := s.status
	s.status, s.task = "RESIZE", "resize_prep"
	if c.failResize {
		c.failResize = false
		s.steps.then(func() { s.status, s.task = before, "" })
	} else {
		s.steps.then(func() { s.status, s.task, s.flavor, s.beforeResize = "VERIFY_RESIZE", "", to, before })
	}
	return accepted(nil)
}

// confirmResize leaves the status as it is for one more read.
func (s *server) confirmResize() reply {
	if out := s.permits("confirmResize", "VERIFY_RESIZE"); out.failed() {
		return out
	}
	before := s.beforeResize
	if before == "" {
		return badRequest("Instance has not been resized.")
	}
	s.beforeResize = ""
	s.steps.then(func() { s.status = before })
	return noContent()
}
