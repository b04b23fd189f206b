package hosts

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// docker imitates the commands that look at containers, stop them and remove them.
// Like the real ones, they go on after a container that is not there, and then fail.
func (h *Host) docker(words []string) (string, error) {
	if len(words) < 2 {
		return "", errors.New("docker needs a command")
	}
	daemon := h.network.world.Docker(h.Name)
	flags := flag.NewFlagSet("docker", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	var run func(refs []string) (string, error)
	switch words[1] {
	case "ps":
		flags.Bool("quiet", false, "")
		all := flags.Bool("all", false, "")
		var filters []string
		flags.Func("filter", "", func(filter string) error {
			filters = append(filters, filter)
			return nil
		})
		run = func([]string) (string, error) { return dockerPS(daemon, *all, filters) }
	case "inspect":
		run = func(refs []string) (string, error) { return dockerInspect(daemon, refs) }
	case "stop":
		flags.Int("time", 10, "")
		run = func(refs []string) (string, error) { return eachContainer(refs, daemon.Stop) }
	case "rm":
		force := flags.Bool("force", false, "")
		run = func(refs []string) (string, error) { return dockerRemove(daemon, refs, *force) }
	case "logs":
		flags.Bool("follow", false, "") // a simulated container writes nothing more, so this ends too
		tail := flags.String("tail", "all", "")
		since := flags.Int64("since", 0, "")
		run = func(refs []string) (string, error) { return dockerLogs(daemon, refs, *tail, time.Unix(*since, 0)) }
	case "stats", "events", "image":
		return dockerVitals(daemon, words[1:])
	default:
		return "", fmt.Errorf("docker %s is not simulated", words[1])
	}
	if err := flags.Parse(words[2:]); err != nil {
		return "", err
	}
	if words[1] != "ps" && flags.NArg() == 0 {
		return "", fmt.Errorf("docker %s requires at least 1 argument", words[1])
	}
	return run(flags.Args())
}

// dockerPS lists a container if any of the names and all of the labels match.
func dockerPS(daemon controller.Docker, all bool, filters []string) (string, error) {
	containers := slices.DeleteFunc(daemon.List(), func(c controller.Container) bool {
		return !all && c.State != controller.Running && c.State != controller.Restarting
	})
	var names []string
	for _, filter := range filters {
		switch kind, value, _ := strings.Cut(filter, "="); kind {
		case "name":
			names = append(names, value)
		case "label":
			key, want, exact := strings.Cut(value, "=")
			containers = slices.DeleteFunc(containers, func(c controller.Container) bool {
				have, ok := labels(c)[key]
				return !ok || exact && have != want
			})
		default:
			return "", fmt.Errorf("the filter %s is not simulated", kind)
		}
	}
	pattern, err := regexp.Compile(strings.Join(names, "|"))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, c := range containers {
		if pattern.MatchString(c.Name) || pattern.MatchString("/"+c.Name) {
			fmt.Fprintln(&out, c.ID[:12])
		}
	}
	return out.String(), nil
}

func dockerInspect(daemon controller.Docker, refs []string) (string, error) {
	described := []object{}
	_, err := eachContainer(refs, func(ref string) bool {
		c, ok := daemon.Inspect(ref)
		if ok {
			described = append(described, describe(c))
		}
		return ok
	})
	out, _ := json.Marshal(described)
	return string(out) + "\n", err
}

func dockerRemove(daemon controller.Docker, refs []string, force bool) (string, error) {
	if !force {
		return "", errors.New("docker rm is simulated only with --force")
	}
	out, _ := eachContainer(refs, daemon.Remove) // with --force, one that is gone is no failure
	return out, nil
}

func dockerLogs(daemon controller.Docker, refs []string, tail string, since time.Time) (string, error) {
	lines, err := strconv.Atoi(tail)
	if err != nil {
		lines = -1
	}
	log, ok := daemon.Logs(refs[0], lines)
	if !ok {
		return "", noSuchContainer(refs[0])
	}
	return linesSince(log, since), nil
}

// eachContainer prints the refs for which do finds one.
func eachContainer(refs []string, do func(ref string) bool) (string, error) {
	var out strings.Builder
	var errs []error
	for _, ref := range refs {
		if found := do(ref); found {
			fmt.Fprintln(&out, ref)
		} else {
			errs = append(errs, noSuchContainer(ref))
		}
	}
	return out.String(), errors.Join(errs...)
}

func noSuchContainer(ref string) error {
	return errors.New("Error response from daemon: No such container: " + ref)
}

type object = map[string]any

func describe(c controller.Container) object {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		env = append(env, name+"="+c.Env[name])
	}
	mounts := []object{}
	if c.Volume != "" {
		mounts = append(mounts, object{
			"Type": "volume", "Name": c.Volume, "Source": volumeSource(c.Volume), "Destination": c.VolumePath,
		})
	}
	for _, m := range c.Mounts {
		source, rest, _ := strings.Cut(m, ":")
		destination, options, _ := strings.Cut(rest, ":")
		mount := object{"Type": "bind", "Source": source, "Destination": cmp.Or(destination, source)}
		mount["RW"] = !slices.Contains(strings.Split(options, ","), "ro")
		if !strings.HasPrefix(source, "/") {
			mount["Type"], mount["Name"], mount["Source"] = "volume", source, volumeSource(source)
		}
		mounts = append(mounts, mount)
	}
	bindings := map[string][]object{}
	for _, p := range c.Ports {
		inside := p.Inside + "/" + p.Protocol
		bindings[inside] = append(bindings[inside], object{"HostIp": p.IP, "HostPort": p.Host})
	}
	ip := ContainerIP
	if c.Deaf {
		ip = "172.18.0.3"
	}
	return object{
		"Id": c.ID, "Name": "/" + c.Name, "RestartCount": c.Restarts, "Mounts": mounts, "Image": imageID(c.Image),
		"State":           describeState(c),
		"Config":          object{"Image": c.Image, "Env": env, "Cmd": c.Cmd, "Labels": labels(c)},
		"HostConfig":      object{"PortBindings": bindings, "Memory": c.MemoryLimit, "Binds": c.Mounts},
		"NetworkSettings": object{"Networks": object{c.Network: object{"IPAddress": ip}}},
	}
}

func volumeSource(name string) string { return "/var/lib/docker/volumes/" + name + "/_data" }

// labels returns the controller's. For a replica or a canary, orca.service is not
// the service's name: it has the container's suffix too.
func labels(c controller.Container) map[string]string {
	if c.Foreign {
		return nil
	}
	all := map[string]string{"orca.managed": "true", "orca.service": strings.TrimPrefix(c.Name, "orca-")}
	if len(c.Domains) > 0 {
		all["orca.domains"] = strings.Join(c.Domains, ",")
	}
	return all
}
