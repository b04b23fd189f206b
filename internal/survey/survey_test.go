package survey

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/resource"
)

// A fake is a system that tells the state of its one resource, and notes the calls that it gets.
type fake struct {
	resource.Provider
	run   *resource.Run
	own   resource.Address
	state resource.State
	err   error
	calls []string
}

func (f *fake) Read(context.Context) error {
	f.calls = append(f.calls, "read")
	if f.err == nil {
		f.run.Facts.SetState(f.own, f.state)
	}
	return f.err
}

func (f *fake) Skip(resource.State)      { f.calls = append(f.calls, "skip") }
func (f *fake) Complete(context.Context) {}

func (f *fake) Diff() resource.Diff {
	f.calls = append(f.calls, "diff")
	return resource.Diff{}
}

// The systems are a base, one in the middle that lives on base/x and is vital, and one on top of middle/x.
func TestTake(t *testing.T) {
	silent, odd := &url.Error{Op: "Get", URL: "u", Err: errors.New("refused")}, errors.New("odd answer")
	for _, test := range []struct {
		name              string
		base, middle, top fake
		teardown, unasked bool
		want              string
	}{
		{name: "all up", want: "up: read diff; up: read diff; up: read diff"},
		{name: "day one", base: fake{state: resource.Absent}, want: "up: read diff; absent: skip diff; absent: skip diff"},
		{name: "a home is down", middle: fake{state: resource.Down}, want: "up: read diff; up: read diff; down: skip"},
		{name: "what runs on while its system is down is tried", base: fake{state: resource.Down},
			want: "up: read diff; down: skip; up: read diff"},
		{name: "and is down if it is silent", base: fake{state: resource.Down}, top: fake{err: silent},
			want: "up: read diff; down: skip; down: read skip"},
		{name: "a resident fails", top: fake{err: odd}, want: "up: read diff; up: read diff; unreadable: read skip"},
		{name: "a vital one fails", middle: fake{err: silent}, want: `reading middle: Get "u": refused`},
		{name: "a vital one is cut off", base: fake{state: resource.Unreadable}, middle: fake{err: silent},
			want: "up: read diff; unreadable: read skip; up: read diff"},
		{name: "one that lives on nothing fails", base: fake{err: odd}, want: "reading base: odd answer"},
		{name: "one is not asked", unasked: true, want: "up: read diff; unasked: ; up: read diff"},
		{name: "a teardown does without what is gone", teardown: true, middle: fake{state: resource.Absent}, top: fake{err: silent},
			want: "up: read diff; up: read diff; absent: read skip"},
		{name: "but not without what should answer", teardown: true, top: fake{err: silent}, want: "leave it out: --exclude top"},
	} {
		t.Run(test.name, func(t *testing.T) {
			run := &resource.Run{Options: resource.Options{Teardown: test.teardown}}
			fakes := []*fake{&test.base, &test.middle, &test.top}
			var sources []Source
			var home []resource.Address
			for i, name := range []string{"base", "middle", "top"} {
				fakes[i].run, fakes[i].own = run, resource.Kind(name).Address("x")
				system := resource.System{Name: name, Kinds: []resource.Kind{resource.Kind(name)}, On: home, Vital: name == "middle"}
				sources, home = append(sources, Source{system, fakes[i]}), []resource.Address{fakes[i].own}
			}
			if test.unasked {
				sources[1].Provider = nil
			}
			s, err := Take(t.Context(), run, sources)
			if err != nil {
				if !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %s", err, test.want)
				}
				return
			}
			var got []string
			for i, f := range s.Systems {
				got = append(got, fmt.Sprintf("%s: %s", f.State, strings.Join(fakes[i].calls, " ")))
			}
			if got := strings.Join(got, "; "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
