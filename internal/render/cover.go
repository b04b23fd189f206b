package render

import (
	"cmp"
	"hash/crc32"
	"slices"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// A stand-in's port lies below those that Linux and Docker hand out. It is taken from
// the service's name, so that its firewall rule stays as other services come and go.
const (
	firstCoverPort = 20000
	coverPorts     = 10000
)

// coverServices gives each service that asks for blue-green, and can have it, its Cover.
func (r *renderer) coverServices() {
	drain := r.duration(r.settings.Controller.Drain, "drain", 10*time.Second)
	taken := map[int]bool{}
	for _, s := range r.ordered {
		for _, b := range s.bindings {
			taken[b.host] = true
		}
	}
	cover := func(s, front *service) {
		port := firstCoverPort + int(crc32.ChecksumIEEE([]byte(s.Name))%coverPorts)
		for taken[port] {
			port++
		}
		taken[port] = true
		s.Cover = &resource.Cover{Port: resource.Port(port), Front: front.Name, Drain: drain}
		s.Cover.Image = cmp.Or(r.settings.Env.IngressImage, defaultIngressImage)
	}
	for _, s := range r.ordered {
		if s.Deploy == nil || s.Deploy.Strategy != resource.BlueGreen {
			continue
		}
		at, front := s.node.At("deploy", "strategy"), cmp.Or(r.domainForwarder(s), s)
		if why := r.whyNoCover(s, front); why != "" {
			// A default is meant for those that can have it, and a laptop needs none.
			if at != r.overlay.At("defaults", "deploy", "strategy") && !r.env.Local {
				r.notef(at, "%s cannot be deployed blue-green: %s", s.Name, why).Fix("It is replaced as with rolling, which has a gap.")
			}
			continue
		}
		cover(s, front)
		s.Cover.Named = front == s && !slices.ContainsFunc(s.calledAt, func(port int) bool { return port != int(s.Port) })
		s.Cover.Gap = s.calledAcross || s.in.HostPort != 0 || len(s.in.ExtraPorts) > 0 || !s.Cover.Named && len(s.calledAt) > 0
		if front != s {
			cover(front, front)
			r.vms[s.machine].open("tcp", int(s.Cover.Port), only(r.vms[front.machine].PrivateIP), at, s, nil)
		}
	}
}

func (r *renderer) whyNoCover(s, front *service) string {
	switch {
	case r.env.SSH == nil:
		return "that takes [ssh]"
	case r.vms[s.machine] == nil:
		return s.machine + " has no file in vms/"
	case len(front.Hostnames()) == 0 || s.Port == 0:
		return "it has no domain"
	case s.Volume != nil:
		return "two containers would write to its volume"
	case len(s.in.Claims) > 0:
		return "it has a claim, and so must not run twice"
	case len(s.in.PublicPorts) > 0:
		return "only one container can have its public ports"
	case s.Image == "":
		return "it names no image"
	case s.Resources != nil && s.Resources.GPU != nil:
		return "a stand-in would get no GPU"
	case s.Count() > 1 && len(front.Routes) > 0:
		return "with routes it can have only one replica"
	}
	return ""
}
