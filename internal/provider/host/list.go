package host

import (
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
	Files   []string `json:"files,omitempty"`
	Pending bool     `json:"pending,omitempty"`
	// Logins and Mirrors are our entries in files that we share with others.
	Logins  []string `json:"logins,omitempty"`
	Mirrors []string `json:"mirrors,omitempty"`
	// Loaded is a digest of our nftables table, as the kernel first showed it.
	Loaded string `json:"loaded,omitempty"`
}
