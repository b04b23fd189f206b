package job

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

// Apply carries out one change.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	at := changes[0].Address
	m := p.match(at.Name())
	if err := m.Withdraw(ctx, progress); err != nil || m.want == nil {
		return err
	}
	f := p.fill(m.want)
	if f.err != nil {
		return f.err
	}
	if err := p.install(ctx, m.Home.Machine, f.Task, m.Have); err != nil {
		return err
	}
	p.prove(&runner.Installed{Description: f.Description})
	if m.due() {
		if err := p.runOnce(ctx, m, progress); err != nil {
			return err
		}
	}
	p.prove(&runner.Installed{Description: f.Description, Succeeded: []string{f.Fingerprint}})
	return nil
}

func (p *Provider) install(ctx context.Context, on *runner.Machine, t runner.Task, have *runner.Installed) error {
	if p.cfg.Networks != nil {
		if err := p.cfg.Networks.MakeNetworks(ctx, &t.Job.Spec); err != nil {
			return err
		}
	}
	return on.Install(ctx, t, have)
}

// runOnce returns once the job's fingerprint has succeeded. The run of an apply that was killed counts as ours.
func (p *Provider) runOnce(ctx context.Context, m match, progress func(string)) (err error) {
	at, fingerprint := m.want.Address(), m.want.Fingerprint()
	var run *runner.Run
	if m.Have.Busy() {
		progress("waiting for the run that is under way")
		now, err := m.Home.Await(ctx, at)
		if err != nil {
			return err
		} else if now.Last != nil && now.Last.Fingerprint == fingerprint && !now.Busy() {
			run = now.Last
		}
	}
	if run == nil {
		progress("running")
		run, err = m.Home.Run(ctx, at, runner.Once, nil)
	}
	if err != nil || run.Outcome == resource.Succeeded {
		return err
	}
	return errors.New(strings.TrimSpace(failure(run, m.want) + "\n" + m.Home.LastWords(ctx, at, run)))
}

func failure(run *runner.Run, j *resource.Job) string {
	if run.Outcome == resource.TimedOut {
		return fmt.Sprintf("it was ended at its timeout of %s", j.Timeout)
	}
	return "it " + run.Ending()
}
