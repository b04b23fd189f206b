package openstack

import (
	"fmt"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// A mark says whose an object is. It is sent in the call that creates the
// object, so that no crash can leave one of ours unmarked: as the description
// in Neutron, whose tags need a second call, and as metadata in Nova and Cinder.
// Objects are found by their mark alone, since names are not unique.
type mark struct {
	cluster string
	address resource.Address
	service string // of a derived rule: its Origin.For
}

const markFormat = "orca/1 cluster=%q address=%q"

// Keys of a server's metadata. A volume has only the first.
const (
	markKey      = "orca"
	imageKey     = "orca-image"      // the image's full name, which outlives the image
	imageIDKey   = "orca-image-id"   // tells whether someone has rebuilt the server since
	rootKey      = "orca-root-gb"    // stands in for the root volume until Nova has made it
	cloudInitKey = "orca-cloud-init" // a digest, since only an admin can read user data
)

func (m mark) String() string {
	s := fmt.Sprintf(markFormat, m.cluster, m.address)
	if m.service != "" {
		s += fmt.Sprintf(" for=%q", m.service)
	}
	return s
}

// parseMark returns the zero mark for any other text.
func parseMark(s string) mark {
	var m mark
	if n, _ := fmt.Sscanf(s, markFormat+" for=%q", &m.cluster, &m.address, &m.service); n < 2 {
		return mark{}
	}
	return m
}

// mark returns the text that marks the object at an address as ours.
func (p *Provider) mark(a resource.Address) string {
	return mark{cluster: p.run.Env.Cluster, address: a}.String()
}

// name returns what people see in the cloud's dashboard.
func (p *Provider) name(a resource.Address) string {
	if a.Kind() == resource.KindNetwork {
		return p.run.Env.Cluster + "-network"
	}
	return p.run.Env.Cluster + "-" + strings.ReplaceAll(a.Name(), "/", "-")
}

// vmOf returns the VM to which an address belongs.
func vmOf(a resource.Address) string {
	if a.Kind() == resource.KindNetwork {
		return ""
	}
	vm, _, _ := strings.Cut(a.Name(), "/")
	return vm
}
