package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/image"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) pinCommand() *cobra.Command {
	var name string
	var check, missing bool
	cmd := &cobra.Command{
		Use:   "pin --env NAME [SERVICE[=IMAGE]...]",
		Short: "Pin images to their digests",
		Long: `Pin resolves tags to digests and writes overlays/NAME/images.toml. A service
keeps the tag of its pin, unless the tree's image has changed since or another
is given. It logs in as [registry] says, or else as Docker does.`,
		Example: `  orca pin --env stage
  orca pin --env stage portal=registry.example.com/portal:1.5.0
  orca pin --env prod --check`,
	}
	a.envFlag(cmd, &name)
	cmd.ValidArgsFunction = a.completeNames(resource.KindService, resource.KindJob)
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if a tag has moved or a pin is stale")
	cmd.Flags().BoolVar(&missing, "missing", false, "pin only what has no digest, and move no pin")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withEnvToMend(name, func(t *tree.Tree, env *resource.Environment) error {
			old, _ := t.Pins(env.Name, new(diag.List))
			wanted, err := imagesToPin(env, old, args)
			if err != nil {
				return err
			}
			if missing {
				maps.DeleteFunc(wanted, func(service, _ string) bool { return image.HasDigest(env.Workload(service).Image) })
			}
			if check {
				maps.DeleteFunc(wanted, func(service, _ string) bool { return old[service].Image == "" })
			}
			resolved, err := a.newSession(t, env, resource.Options{}).resolve(cmd.Context(), wanted)
			if err != nil {
				return err
			}
			pins := repin(env, old, resolved)
			switch changes := a.showPins(env, old, pins); {
			case changes == 0:
				return nil
			case check:
				problem := fmt.Errorf("%s out of date: a tag has moved, or the tree has changed", report.Count(changes, "pin"))
				return resource.Hint(problem, "To follow, run it without --check.")
			}
			return a.writePins(t, env, pins)
		})
	}
	return cmd
}

// withImage returns a service or a job that has an image of its own.
func withImage(env *resource.Environment, name string) (*resource.Service, error) {
	if s := env.Workload(name); s != nil && s.Unpinned != "" {
		return s, nil
	} else if j := env.Job(name); j != nil {
		return nil, resource.Hint(fmt.Errorf("%s takes its image from %s", name, j.From), "Name that service.")
	}
	return nil, resource.Hint(fmt.Errorf("%s has no service %q with an image", env.Name, name), diag.Suggest(name, workloadNames(env)))
}

// workloadArgs takes services and jobs by name or by address.
func workloadArgs(args []string) []string {
	names := serviceNames(args)
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, "job/")
	}
	return names
}

// imagesToPin returns the image to resolve for each service in question.
func imagesToPin(env *resource.Environment, pins map[string]tree.Pin, args []string) (map[string]string, error) {
	current := func(s *resource.Service) string {
		pin, pinned := pins[s.Name]
		stale := cmp.Or(pin.From, s.Unpinned) != s.Unpinned
		ofTheTree := pin.Image == s.Unpinned || strings.HasPrefix(pin.Image, s.Unpinned+"@") // which may have no tag, and mean latest
		if pinned && !stale && !ofTheTree {
			return cmp.Or(image.Tagged(pin.Image), pin.Image)
		}
		return s.Unpinned
	}
	wanted := map[string]string{}
	for _, arg := range workloadArgs(args) {
		name, given, hasImage := strings.Cut(arg, "=")
		s, err := withImage(env, name)
		if err != nil {
			return nil, err
		}
		if hasImage && given == "" { // as from a variable that is not set
			return nil, resource.Hint(fmt.Errorf("%q names no image", arg), "Write "+name+"=IMAGE, or "+name+" alone to follow its tag.")
		} else if given != s.Unpinned && !resource.IsPlaceholder(given) {
			given = image.WithTag(given) // or the pin would not say what to follow
		}
		wanted[name] = cmp.Or(given, current(s))
		if resource.IsPlaceholder(wanted[name]) {
			return nil, resource.Hint(fmt.Errorf("the image of %s is a placeholder", name), "Give one, as "+name+"=IMAGE.")
		}
	}
	for _, s := range env.Workloads() {
		if len(args) == 0 && s.Unpinned != "" && !resource.IsPlaceholder(current(s)) {
			wanted[s.Name] = current(s)
		}
	}
	return wanted, nil
}

// resolve pins the images of some services, each image once.
func (s *session) resolve(ctx context.Context, images map[string]string) (map[string]string, error) {
	withTLS := func(config *tls.Config) http.RoundTripper {
		options := s.app.transportOptions()
		options.TLS = config
		return transport.New(options).Transport
	}
	resolver := image.Resolver{Registries: s.run.Env.Registries, Fill: s.vault.Resolve, Transport: withTLS}
	distinct := slices.Compact(slices.Sorted(maps.Values(images)))
	pinned, errs := make([]string, len(distinct)), make([]error, len(distinct))
	var group errgroup.Group
	group.SetLimit(8)
	for i := range distinct {
		group.Go(func() error {
			pinned[i], errs[i] = resolver.Pin(ctx, distinct[i])
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, multierror.Append(nil, errs...)
	}
	resolved := map[string]string{}
	for service, image := range images {
		resolved[service] = pinned[slices.Index(distinct, image)]
	}
	return resolved, nil
}

// repin returns the pins with new images for some services.
func repin(env *resource.Environment, old map[string]tree.Pin, images map[string]string) map[string]tree.Pin {
	pins := maps.Clone(old)
	for name, image := range images {
		pins[name] = tree.Pin{Image: image, From: env.Workload(name).Unpinned}
	}
	return pins
}

// showPins prints how pins change, and returns how many do.
func (a *App) showPins(env *resource.Environment, old, pins map[string]tree.Pin) (changes int) {
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		if pins[name] != old[name] {
			changes++
			a.out.Printf("%s\n     %s\n  -> %s\n", env.AddressOf(name), env.Workload(name).Image, pins[name].Image)
		}
	}
	if changes == 0 {
		a.out.Printf("The pins of %s stay as they are.\n", env.Name)
	}
	return changes
}

func (a *App) writePins(t *tree.Tree, env *resource.Environment, pins map[string]tree.Pin) error {
	if err := t.WritePins(env.Name, pins); err != nil {
		return err
	}
	a.out.Printf("Wrote %s.\n", tree.PinsFile(env.Name))
	return nil
}
