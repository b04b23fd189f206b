package host

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

const (
	listPath    = resource.HostDir + "/.list.json"
	listVersion = 1
)

// A list says what is ours on a VM. Only root can read it.
type list struct {
	store.Format
	Cluster string `json:"cluster"`
	// Salt keys the fingerprints of files that hold secrets.
	Salt    string                     `json:"salt"`
	Bundles map[resource.Address]entry `json:"bundles"`
}

type entry struct {
	// Files are those that are ours whole.
	Files []string `json:"files,omitempty"`
	// Adopted are those of them that were there before. They are never removed.
	Adopted []string `json:"adopted,omitempty"`
	Pending bool     `json:"pending,omitempty"`
	// Version is that of the controller, if it was downloaded.
	Version string `json:"version,omitempty"`
	// Logins and Mirrors are our entries in files that we share with others.
	Logins  []string `json:"logins,omitempty"`
	Mirrors []string `json:"mirrors,omitempty"`
	// Loaded is a digest of our nftables table, as the kernel first showed it.
	Loaded string `json:"loaded,omitempty"`
}

// made returns the files that we have brought into being.
func (e entry) made() []string {
	return slices.DeleteFunc(slices.Clone(e.Files), func(name string) bool { return slices.Contains(e.Adopted, name) })
}
