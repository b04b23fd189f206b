package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/resource"
)

// A Site is a machine with the tasks of one kind that it has.
type Site struct {
	*Machine
	// Unborn says that it is yet to be built.
	Unborn bool
	Has    map[string]*Installed
}

// Site reads one machine.
func (f *Fleet) Site(ctx context.Context, vm string, kind resource.Kind) (*Site, error) {
	m, err := f.Machine(ctx, vm)
	if err != nil {
		return nil, err
	}
	has, err := m.Tasks(ctx, kind)
	if err != nil && vm != "" {
		return nil, fmt.Errorf("%s: %w", vm, err)
	}
	return &Site{Machine: m, Has: has}, err
}

// An Inventory has, by VM, each that has been read or is yet to be built.
type Inventory map[string]*Site

// Inventory reads each machine that the survey has not missed.
func (f *Fleet) Inventory(ctx context.Context, facts *resource.Facts, kind resource.Kind) (Inventory, error) {
	all := Inventory{}
	var mu sync.Mutex
	var reads multierror.Group
	for _, vm := range f.VMs() {
		reads.Go(func() (err error) {
			var s *Site
			switch facts.Missed(vm).State {
			case resource.Up:
				s, err = f.Site(ctx, vm, kind)
			case resource.Absent:
				s = &Site{Machine: f.unborn(vm), Unborn: true}
			}
			if s != nil {
				mu.Lock()
				defer mu.Unlock()
				all[vm] = s
			}
			return err
		})
	}
	return all, reads.Wait().ErrorOrNil()
}

// Names returns those of all tasks, and some more, sorted.
func (all Inventory) Names(more ...string) []string {
	for _, s := range all {
		more = slices.AppendSeq(more, maps.Keys(s.Has))
	}
	return slices.Compact(slices.Sorted(slices.Values(more)))
}

// A Match is what the machines have under one name.
type Match struct {
	name string
	// Home is the machine that is to have the task, if any, and Have what it has.
	Home *Site
	Have *Installed
	// Elsewhere has the other machines with such a task.
	Elsewhere []*Site
}

// Match finds a task that belongs on home, or for nil nowhere.
func (all Inventory) Match(name string, home *Site) Match {
	m := Match{name: name, Home: home}
	for _, vm := range slices.Sorted(maps.Keys(all)) {
		if s := all[vm]; s == home {
			m.Have = s.Has[name]
		} else if s.Has[name] != nil {
			m.Elsewhere = append(m.Elsewhere, s)
		}
	}
	return m
}

// Copies returns each copy of the task, that at home first.
func (m Match) Copies() (all []*Installed) {
	if m.Have != nil {
		all = append(all, m.Have)
	}
	for _, s := range m.Elsewhere {
		all = append(all, s.Has[m.name])
	}
	return all
}

// Found digests what exists of the task, less its runs.
func (m Match) Found() string {
	var parts []string
	for _, t := range m.Copies() {
		description, _ := json.Marshal(t.Description) // it was read from JSON
		parts = append(parts, string(description))
	}
	return resource.Digest(parts...)
}

// Withdraw removes the task from elsewhere. That comes before it is installed at home, so
// that it never runs on two machines. Its results go along.
func (m Match) Withdraw(ctx context.Context, progress func(string)) error {
	for _, s := range m.Elsewhere {
		if s.Has[m.name].Busy() {
			progress("waiting for the run that is under way")
		}
		old, err := s.retire(ctx, s.Has[m.name])
		if err == nil && m.Home != nil {
			err = m.Home.credit(old.Address, old.Succeeded)
		}
		if err == nil {
			err = s.Remove(ctx, old.Address)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
