package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func (b *bench) offline(ctx context.Context) error {
	if err := b.startUp(ctx); err != nil {
		return err
	}
	var last [2]sample
	// Kustomize's cost grows faster than the tree, so the largest is left to orca.
	for _, size := range []struct{ services, runs, peerRuns int }{{350, 9, 3}, {3500, 5, 1}, {35000, 3, 0}} {
		plans, err := b.offlinePlans(ctx, size.services, size.runs)
		if err != nil {
			return err
		}
		var peer sample
		if size.peerRuns > 0 {
			peer, err = b.kustomize(ctx, size.services, size.peerRuns)
			if err != nil {
				return err
			}
		}
		for i, which := range []string{"first", "repeated"} {
			work := fmt.Sprintf("Offline plan, %d services, %s", size.services, which)
			if size.peerRuns > 0 {
				row(work, "kustomize: "+peer.usage(), plans[i].usage(), ratio(peer.cpu, plans[i].cpu))
			} else {
				row(work, "", plans[i].usage(), ratio(plans[i].cpu, last[i].cpu)+" times the cost of a tenth as many")
			}
		}
		last = plans
	}
	return b.simulatedPlans(ctx)
}

func (b *bench) orca(dir string, variables ...string) tool {
	return tool{filepath.Join(b.bin, "orca"), dir, variables}
}

func (b *bench) startUp(ctx context.Context) error {
	orca := b.orca(b.scratch)
	s, err := orca.median(ctx, 31, "--help")
	if err != nil {
		return err
	}
	binary, err := os.Stat(orca.program)
	if err != nil {
		return err
	}
	row("Start-up (`orca --help`)", "", fmt.Sprintf("%s, a binary of %d MiB", s.wall.Round(100*time.Microsecond), binary.Size()>>20), "")
	return nil
}

// offlinePlans measures a plan that has to write .orca-out, and one that finds it there.
func (b *bench) offlinePlans(ctx context.Context, services, runs int) (plans [2]sample, err error) {
	dir, err := b.folder(serviceTree(services))
	if err != nil {
		return plans, err
	}
	orca := b.orca(dir)
	plans[0], err = median(runs, func() (sample, error) {
		s, err := orca.run(ctx, "plan", "--env=prod")
		if err != nil {
			return s, err
		}
		// Moved, not deleted: for a while after deletions, ext4 is slow to create files.
		aside, err := b.folder(nil)
		if err != nil {
			return s, err
		}
		return s, os.Rename(filepath.Join(dir, ".orca-out"), filepath.Join(aside, "out"))
	})
	if err != nil {
		return plans, err
	}
	if _, err := orca.run(ctx, "plan", "--env=prod"); err != nil {
		return plans, err
	}
	plans[1], err = orca.median(ctx, runs, "plan", "--env=prod")
	return plans, err
}

func (b *bench) kustomize(ctx context.Context, services, runs int) (sample, error) {
	dir, err := b.folder(kustomizeTree(services))
	if err != nil {
		return sample{}, err
	}
	return tool{program: filepath.Join(b.peers, "bin/kustomize"), dir: dir}.median(ctx, runs, "build", "prod")
}

// simulatedPlans counts the requests of a no-change plan of services and DNS.
func (b *bench) simulatedPlans(ctx context.Context) error {
	const script = `"$0" apply --env=prod --yes && "$0" plan --env=prod --detailed-exitcode --verbose`
	for _, services := range []int{3, 100} {
		dir, err := b.folder(publishedTree(services))
		if err != nil {
			return err
		}
		sandbox := tool{program: filepath.Join(b.bin, "orca-sandbox"), dir: dir}
		s, err := sandbox.run(ctx, "--env=prod", "--", "sh", "-c", script, b.orca(dir).program)
		if err != nil {
			return err
		}
		title := fmt.Sprintf("No-change plan, %d services with DNS and secrets, simulators", services)
		row(title, "", fmt.Sprintf("%d requests", s.requests()), "")
	}
	return nil
}
