//go:build !real

package openstack

import "testing"

// target returns the cloud for the tests in suite_test.go: a new simulator.
func target(t *testing.T) *world { return simulate(t) }
