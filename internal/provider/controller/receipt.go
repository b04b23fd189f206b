package controller

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// The controller cannot return a spec, but it lists the key names of its secret
// store. So what we know of a service is kept in the name of one key:
//
//	ORCA_RECEIPT__v1_<serial>_<spec>_<container>_<data>_<attempt>_<flags>__<service>
//
// A key cannot be renamed, so a new receipt is written and then the old one is
// deleted. If both are found, the higher serial counts.

const receiptPrefix = "ORCA_RECEIPT__"

type receipt struct {
	service string
	serial  int
	hashes
	// attempt is the value of ORCA_ATTEMPT that was sent, or 0 for none.
	attempt int
	// pending is set before a send and cleared once the service is healthy.
	pending bool
	protect bool
}

// hashes are digests of a spec as it is sent, less ORCA_ATTEMPT.
type hashes struct {
	spec      string
	container string // of the keys whose change replaces the container
	data      string // of where the volume lies, or noData
}

const noData = "0"

func hashesOf(spec *resource.Spec) hashes {
	flat := spec.Flatten()
	var all, container []string
	for _, key := range slices.Sorted(maps.Keys(flat)) {
		all = append(all, key, flat[key])
		if replacesContainer(key) {
			container = append(container, key, flat[key])
		}
	}
	h := hashes{spec: resource.Digest(all...), container: resource.Digest(container...), data: noData}
	if spec.Volume != nil {
		// Several replicas have a volume each, named differently from that of a single one.
		h.data = resource.Digest(spec.Node(), spec.Volume.Path, strconv.FormatBool(spec.Count() > 1))
	}
	return h
}

// replacesContainer reports whether a change of the flattened key makes the
// controller start a new container. It only records a change of any other.
func replacesContainer(key string) bool {
	top, _, _ := strings.Cut(key, ".")
	switch top {
	case "image", "module", "build", "cmd", "env", "resources", "volume", "mounts", "restart_policy",
		"port", "host_port", "extra_ports", "network", "aliases", "internal",
		"domain", "domains", "routes", "strip_prefix", "health":
		return true
	}
	return key == "placement.node"
}

func (r receipt) key() string {
	flags := "ok"
	if r.pending {
		flags = "pending"
	}
	if r.protect {
		flags += "-protect"
	}
	return fmt.Sprintf("%sv1_%d_%s_%s_%s_%d_%s__%s", receiptPrefix, r.serial, r.spec, r.container, r.data, r.attempt, flags, r.service)
}

var receiptPattern = regexp.MustCompile(`^` + receiptPrefix +
	`v1_(0|[1-9]\d{0,8})_([0-9a-f]{16})_([0-9a-f]{16})_(0|[0-9a-f]{16})_(0|[1-9]\d{0,8})_(ok|pending)(-protect)?__(.+)$`)

func parseReceipt(key string) (receipt, error) {
	m := receiptPattern.FindStringSubmatch(key)
	if m == nil {
		hint := "A newer orca has applied this environment. Upgrade this one."
		return receipt{}, resource.Hint(fmt.Errorf("the receipt %q is of an unknown form", key), hint)
	}
	serial, _ := strconv.Atoi(m[1])
	attempt, _ := strconv.Atoi(m[5])
	return receipt{
		service: m[8], serial: serial, hashes: hashes{m[2], m[3], m[4]},
		attempt: attempt, pending: m[6] == "pending", protect: m[7] != "",
	}, nil
}
