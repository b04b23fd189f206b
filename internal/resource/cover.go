package resource

import "time"

// BlueGreen is the strategy by which a service is replaced while a stand-in serves.
const BlueGreen = "blue-green"

// A Cover says how a service's requests reach its stand-in.
type Cover struct {
	// Port is the stand-in's, on its VM and on that of Front.
	Port Port `json:"port"`
	// Front is the service that has the domains: itself, or its forwarder.
	Front string `json:"front"`
	// Image is socat's.
	Image string `json:"image"`
	// Drain is how long the requests under way are given, before a container that gets no more is stopped.
	Drain time.Duration `json:"drain"`
	// Named says that the stand-in answers to the service's aliases too.
	Named bool `json:"named,omitempty"`
	// Gap says that some callers come in another way, and find nothing while the service is replaced.
	Gap bool `json:"gap,omitempty"`
}
