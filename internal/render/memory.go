package render

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

var memoryPattern = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})\s*([A-Za-z]*)$`)

// parseMemory reads an amount as people write it. Units with an "i", and
// Docker's lower-case ones, are powers of 1024. Upper-case K, M, G and T, with
// or without B, are powers of 1000, as on the controller.
func parseMemory(s string) (resource.Memory, error) {
	m := memoryPattern.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return 0, errors.New("it is not a number with a unit")
	}
	unit, ok := memoryUnit(m[2])
	if !ok {
		return 0, fmt.Errorf("%q is not a unit", m[2])
	}
	amount, _ := new(big.Rat).SetString(m[1])
	bytes, err := strconv.ParseInt(amount.Mul(amount, big.NewRat(unit, 1)).FloatString(0), 10, 51)
	if err != nil {
		return 0, errors.New("it is more than any machine has")
	}
	return resource.Memory(bytes), nil
}

func memoryUnit(s string) (int64, bool) {
	lower := strings.ToLower(s)
	if lower == "" || lower == "b" {
		return 1, true
	}
	power := strings.IndexByte("kmgt", lower[0]) + 1
	var base int64
	switch rest := lower[1:]; {
	case power == 0:
		return 0, false
	case rest == "i" || rest == "ib", s == lower && (rest == "" || rest == "b"):
		base = 1024
	case s == strings.ToUpper(s) && (rest == "" || rest == "b"):
		base = 1000
	default: // "Mb" and "kB" could be either
		return 0, false
	}
	unit := int64(1)
	for range power {
		unit *= base
	}
	return unit, true
}

// MemoryOn returns the sum of the limits of the containers that a VM is to run.
func MemoryOn(e *resource.Environment, vm string) (sum resource.Memory) {
	for i := range e.Services {
		if s := &e.Services[i]; s.Node() == vm && s.Held == "" {
			// A forwarder comes near its limit only in a flood, and counts with what it needs at rest.
			sum += limitOf(cmp.Or(s.AsFormerly(), s)) * resource.Memory(s.Count())
		}
	}
	return sum
}

// limitOf returns the limit of one container, or 0.
func limitOf(s *resource.Service) resource.Memory {
	if s.Resources == nil {
		return 0
	}
	limit, _ := parseMemory(s.Resources.Memory)
	return limit
}

var (
	sysElevenFlavor = regexp.MustCompile(`^(?:m1|m2|l1)([cr]?)\.(\w+)$`)
	scsFlavor       = regexp.MustCompile(`^SCS-\d+[A-Za-z]+-(\d+(?:\.\d+)?)`)
)

// FlavorMemory returns the RAM of a SysEleven or SCS flavor, which its name
// gives away, or 0 for any other.
func FlavorMemory(flavor string) resource.Memory {
	if m := scsFlavor.FindStringSubmatch(flavor); m != nil {
		ram, _ := parseMemory(m[1] + "Gi")
		return ram
	}
	m := sysElevenFlavor.FindStringSubmatch(flavor)
	if m == nil {
		return 0
	}
	perCore := map[string]resource.Memory{"c": 2, "": 4, "r": 8}
	cores := map[string]resource.Memory{
		"tiny": 1, "small": 2, "medium": 4, "large": 8,
		"xlarge": 16, "xxlarge": 32, "2xlarge": 32, "4xlarge": 64,
	}
	return perCore[m[1]] * cores[m[2]] * resource.GiB
}
