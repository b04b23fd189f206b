//go:build live

package test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// A load is 20 requests a second for each of some sites. One of them is a POST that takes 5 s.
type load struct {
	mu      sync.Mutex
	answers map[string]int // by site and answer
	// stop returns once all have been answered.
	stop func()
}

func (l *lab) startLoad(sites ...string) *load {
	ctx, cancel := context.WithCancel(l.test.Context())
	var requests sync.WaitGroup
	ld, transport := &load{answers: map[string]int{}}, l.transport()
	ld.stop = func() {
		cancel()
		requests.Wait()
	}
	l.test.Cleanup(ld.stop)
	requests.Go(func() {
		for n, ticks := 0, time.Tick(50*time.Millisecond); ctx.Err() == nil; n++ {
			<-ticks
			method, path := http.MethodGet, "/"
			if n%20 == 0 {
				method, path = http.MethodPost, "/slow/5s"
			}
			for _, site := range sites {
				requests.Go(func() {
					answer := l.requestBy(transport, method, site+path, "")
					ld.mu.Lock()
					defer ld.mu.Unlock()
					ld.answers[site+" "+answer]++
				})
			}
		}
	})
	return ld
}

// take counts the answers since it was last called, and lists those that are none of some tags.
func (ld *load) take(tags ...string) (total, failed int, failures string) {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(ld.answers)) {
		total += ld.answers[key]
		if _, answer, _ := strings.Cut(key, " "); !slices.Contains(tags, answer) {
			failed, failures = failed+ld.answers[key], failures+fmt.Sprintf("\n%d times: %s", ld.answers[key], key)
		}
	}
	clear(ld.answers)
	return total, failed, failures
}

// noneFailed checks that some versions have answered all requests since it was last called.
func (l *lab) noneFailed(ld *load, tags ...string) {
	l.test.Helper()
	total, failed, failures := ld.take(tags...)
	if l.test.Logf("%d of %d requests have failed%s", failed, total, failures); failed > 0 || total == 0 {
		l.test.Fail()
	}
}
