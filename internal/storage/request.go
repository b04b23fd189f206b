package storage

import "yourplatform.com/orca/internal/resource"

// An Op is one thing that a VM is asked to do.
type Op string

// Those from Reserve on change the VM or the repository.
const (
	Inspect Op = "inspect" // prints whether the service runs, and whether each place is empty
	Measure Op = "measure" // prints the size of each
	Room    Op = "room"    // prints the file system and the free bytes for each
	Send    Op = "send"    // prints an archive of the one place
	ListOld Op = "list"    // prints a digest of each
	ListNew Op = "list-new"

	Reserve Op = "reserve" // keeps the service from starting until a Swap
	Init    Op = "init"    // makes the repository
	Take    Op = "take"    // saves a snapshot
	Receive Op = "receive" // makes ready what Send has printed
	Fetch   Op = "fetch"   // makes a snapshot ready
	Convert Op = "convert" // makes ready, by dump and load, what another version of the image has written
	Swap    Op = "swap"    // puts in place what is ready
	Clear   Op = "clear"   // removes what is ready
	Check   Op = "check"   // fetches a snapshot, starts the service on it, and removes both
	Halt    Op = "halt"    // stops the service, and the controller, which would start it again
	Revive  Op = "revive"  // undoes that
)

// A Request is an Op with all that it needs and that is no secret. It heads the script, as JSON.
type Request struct {
	Op       Op              `json:"op"`
	Service  string          `json:"service"`
	Replicas int             `json:"replicas,omitempty"`
	Places   []Place         `json:"places,omitempty"`
	Method   resource.Method `json:"method,omitempty"`
	// Image is, for Take and Convert, the one that has written the data.
	Image    string             `json:"image,omitempty"`
	Reason   resource.Reason    `json:"reason,omitempty"`
	Snapshot *resource.Snapshot `json:"snapshot,omitempty"`
	// Stamp names what a Swap sets aside, unless it is to Discard that.
	Stamp   string `json:"stamp,omitempty"`
	Discard bool   `json:"discard,omitempty"`
	// URL is that of the repository.
	URL string `json:"url,omitempty"`

	Repository *Repository `json:"-"`
	Scratch    *Scratch    `json:"-"`
}
