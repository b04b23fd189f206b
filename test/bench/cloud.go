package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A project is a tool that manages some VMs, and the arguments of each step.
type project struct {
	tool
	apply, plan, destroy []string
	// logging is the tool as it logs each request, which costs time.
	logging tool
	logFlag []string
}

// A projectCost is what applying and planning a project took.
type projectCost struct {
	apply, plan sample
	requests    int
}

func (b *bench) cloud(ctx context.Context) error {
	if !strings.HasPrefix(os.Getenv("OS_AUTH_URL"), "http://127.0.0.1:") {
		return errors.New("OS_AUTH_URL must be the lab on loopback: run test/bench/run")
	}
	lab := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "OS_") })
	// A live plan needs a controller's address, though here it has nothing to ask.
	controller := httptest.NewServer(http.NotFoundHandler())
	defer controller.Close()

	for _, vms := range []int{4, 40} {
		orca, err := b.orcaProject(vms, append([]string{"ORCA_API_URL=" + controller.URL}, lab...))
		if err != nil {
			return err
		}
		tofu, err := b.tofuProject(ctx, vms, lab)
		if err != nil {
			return err
		}
		// One after the other: the lab's quota does not hold 80 VMs.
		ours, err := orca.live(ctx)
		if err != nil {
			return err
		}
		theirs, err := tofu.live(ctx)
		if err != nil {
			return err
		}
		row(fmt.Sprintf("Apply from nothing, %d VMs", vms),
			"OpenTofu: "+seconds(theirs.apply.wall), seconds(ours.apply.wall), ratio(theirs.apply.wall, ours.apply.wall))
		row(fmt.Sprintf("No-change plan, %d VMs", vms),
			"OpenTofu: "+theirs.planCost(), ours.planCost(), ratio(theirs.plan.wall, ours.plan.wall))
	}
	return nil
}

func (cost projectCost) planCost() string {
	return fmt.Sprintf("%s, %d requests", seconds(cost.plan.wall), cost.requests)
}

// live builds the project, plans it, and removes it, even after a failure. A
// plan that finds a change is a failure.
func (p project) live(ctx context.Context) (cost projectCost, err error) {
	defer func() {
		_, failed := p.run(context.WithoutCancel(ctx), p.destroy...)
		err = errors.Join(err, failed)
	}()
	cost.apply, err = p.run(ctx, p.apply...)
	if err != nil {
		return cost, err
	}
	logged, err := p.logging.run(ctx, slices.Concat(p.plan, p.logFlag)...) // which also warms the servers' caches
	if err != nil {
		return cost, err
	}
	cost.requests = logged.requests()
	cost.plan, err = p.median(ctx, 3, p.plan...)
	if err != nil {
		return cost, err
	}
	fmt.Fprintf(os.Stderr, "%s: applied in %s, planned in %s; removing it\n",
		filepath.Base(p.program), seconds(cost.apply.wall), cost.planCost())
	return cost, nil
}

func (b *bench) orcaProject(vms int, variables []string) (project, error) {
	dir, err := b.folder(vmTree(vms))
	orca := b.orca(dir, variables...)
	command := func(args ...string) []string { return append(args, "--env=prod", "--exclude=service,secret") }
	destroy := command("destroy", "--confirm=bench")
	for i := range vms {
		destroy = append(destroy, fmt.Sprintf("--allow-destroy=vm/vm-%d", i))
	}
	return project{
		tool: orca, logging: orca, logFlag: []string{"--verbose"},
		apply:   command("apply", "--yes"),
		plan:    command("plan", "--detailed-exitcode"),
		destroy: destroy,
	}, err
}

func (b *bench) tofuProject(ctx context.Context, vms int, variables []string) (project, error) {
	dir, err := b.folder(files{
		"main.tf":          mainTF,
		"terraform.tfvars": fmt.Sprintf("vms = %d\npublic_key = %q\n", vms, publicKey),
		// With a mirror and no direct block, OpenTofu asks no registry.
		".tofurc": fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", filepath.Join(b.peers, "plugins")),
	})
	if err != nil {
		return project{}, err
	}
	config := "TF_CLI_CONFIG_FILE=" + filepath.Join(dir, ".tofurc")
	tofu := tool{filepath.Join(b.peers, "bin/tofu"), dir, append([]string{config}, variables...)}
	logging := tofu
	logging.variables = append([]string{"OS_DEBUG=1", "TF_LOG=DEBUG"}, tofu.variables...)
	_, err = tofu.run(ctx, "init")
	return project{
		tool: tofu, logging: logging,
		apply:   []string{"apply", "-auto-approve"},
		plan:    []string{"plan", "-detailed-exitcode"},
		destroy: []string{"destroy", "-auto-approve", "-refresh=false"},
	}, err
}
