package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// mostGrowth is what ten times the work may cost.
const mostGrowth = 12

// growth measures applies on the simulators at two sizes, and fails unless their cost is about linear.
func (b *bench) growth(ctx context.Context) error {
	for _, work := range []struct {
		what                  string
		services, secretsEach int
	}{{"services", 350, 0}, {"secrets", 10, 20}} {
		var cpu [2]time.Duration
		for i, services := range []int{work.services, 10 * work.services} {
			s, err := median(3, func() (sample, error) { return b.simulatedApply(ctx, applyTree(services, work.secretsEach)) })
			if err != nil {
				return err
			}
			cpu[i] = s.cpu
		}
		n := work.services * max(work.secretsEach, 1)
		title := fmt.Sprintf("Apply of %d and %d %s, simulators", n, 10*n, work.what)
		row(title, "", seconds(cpu[0])+" and "+seconds(cpu[1])+" of CPU", ratio(cpu[1], cpu[0]))
		if cpu[1] > mostGrowth*cpu[0] {
			return fmt.Errorf("ten times the %s cost more than %d times the CPU", work.what, mostGrowth)
		}
	}
	return nil
}

// simulatedApply returns the CPU time of orca alone, which the shell's times tells apart from that of the simulators.
func (b *bench) simulatedApply(ctx context.Context, tree files) (sample, error) {
	dir, err := b.folder(tree)
	if err != nil {
		return sample{}, err
	}
	sandbox := tool{program: filepath.Join(b.bin, "orca-sandbox"), dir: dir}
	s, err := sandbox.run(ctx, "--env=prod", "--", "sh", "-c", `"$0" apply --env=prod --yes && times >&2`, b.orca(dir).program)
	if err != nil {
		return sample{}, err
	}
	words := strings.Fields(s.stderr)
	cpu, err := time.ParseDuration(strings.Join(words[len(words)-2:], "")) // user and system
	return sample{cpu: cpu}, err
}

func applyTree(services, secretsEach int) files {
	tree := files{"overlays/prod/overlay.toml": "controller.settle = \"50ms\"\n"}
	for i := range services {
		var text strings.Builder
		fmt.Fprintf(&text, "name = %q\nimage = \"app:1\"\nplacement.node = \"a\"\nresources.memory = \"8Mi\"\n", serviceName(i))
		for j := range secretsEach {
			fmt.Fprintf(&text, "env.V%d = \"${secrets.S%d_%[1]d}\"\n", j, i)
		}
		tree["manifests/a/"+serviceName(i)+".toml"] = text.String()
	}
	return tree
}
