package main

import (
	"context"
	"fmt"
	"path/filepath"
)

// waits measures applies on the simulators, whose controller takes no time, with the default settle time of 10 s.
func (b *bench) waits(ctx context.Context) error {
	chain, independent := applyTree(6, 0), applyTree(100, 0)
	for i := 1; i < 6; i++ {
		chain["manifests/a/"+serviceName(i)+".toml"] += fmt.Sprintf("depends_on = [%q]\n", serviceName(i-1))
	}
	for i, tree := range []files{chain, independent} {
		tree["overlays/prod/overlay.toml"] = ""
		dir, err := b.folder(tree)
		if err != nil {
			return err
		}
		sandbox := tool{program: filepath.Join(b.bin, "orca-sandbox"), dir: dir}
		s, err := sandbox.run(ctx, "--env=prod", "--", b.orca(dir).program, "apply", "--env=prod", "--yes")
		if err != nil {
			return err
		}
		row([]string{"A chain of 6 new services", "100 independent ones"}[i]+", simulators", "", seconds(s.wall), "")
	}
	return nil
}
