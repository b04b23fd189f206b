package runner

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"yourplatform.com/orca/internal/resource"
)

// A value may be a secret, so none goes on a command line. Docker reads most from its
// --env-file, which has no way to write a line break. Those with one are in the
// environment of the Docker client alone, where their name must mean nothing to it.

// maxEnvLine is the longest line that Docker reads from an --env-file.
const maxEnvLine = 64<<10 - 1

var (
	shellName  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	clientName = regexp.MustCompile(`^(DOCKER_.*|LD_.*|PATH|HOME|IFS|OPTIND)$`)
)

// create returns shell text that makes a container with some variables. The arguments are shell text too.
func create(env map[string]string, arguments string) (string, error) {
	var file, exports strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		line := name + "=" + env[name]
		switch {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return "", resource.Hint(fmt.Errorf("the value of %s is not text", name), "A variable cannot hold it. Store it in base64.")
		case !strings.ContainsAny(line, "\r\n") && len(line) < maxEnvLine && name[0] != '#':
			file.WriteString(line + "\n")
		case !shellName.MatchString(name) || clientName.MatchString(name):
			problem := fmt.Errorf("the value of %s has several lines, which Docker cannot be given under that name", name)
			return "", resource.Hint(problem, "Choose another name, or pass it in a file.")
		default:
			file.WriteString(name + "\n")
			exports.WriteString("export " + Quote(line) + "; ")
		}
	}
	// The arguments are expanded before any variable is set. printf is a builtin, and so no process.
	return fmt.Sprintf("printf %%s %s | (set -- %s; %sexec docker create --env-file /dev/stdin \"$@\") >/dev/null",
		Quote(file.String()), arguments, exports.String()), nil
}

// ForJob returns the task that runs a job's container. fill gives each text its values.
func ForJob(j *resource.Job, cluster string, fill func(resource.Text) string) (Task, error) {
	t := Task{Address: j.Address(), Timeout: j.Timeout, Tidy: "rm -rf files"}
	t.Description = Description{Cluster: cluster, Fingerprint: j.Fingerprint(), Schedule: j.Schedule, Job: j}
	t.Needs = slices.Compact(slices.DeleteFunc([]string{j.From, j.VolumeFrom}, func(name string) bool { return name == "" }))

	start, err := Start(j, fill)
	// The log goes to systemd's journal too, which keeps that of earlier runs.
	t.Work = strings.Join([]string{
		start, `docker logs --follow "$container" 2>&1 || true`, `status=$(docker wait "$container")`, `exit "$status"`,
	}, "\n")
	return t, err
}

// Start returns the work that starts a job's container on its networks. The further arguments are as for Creation.
func Start(j *resource.Job, fill func(resource.Text) string, more ...string) (string, error) {
	networks := j.Networks()
	creation, err := Creation(j, fill, append([]string{Quote("--network", networks[0])}, more...)...)
	if err != nil {
		return "", err
	}
	var work []string
	for _, name := range networks {
		work = append(work, fmt.Sprintf("docker network inspect %s >/dev/null 2>&1 || docker network create %[1]s >/dev/null || true",
			Quote(name)))
	}
	work = append(work, creation)
	for _, name := range networks[1:] {
		work = append(work, "docker network connect "+Quote(name)+` "$container"`)
	}
	return strings.Join(append(work, `docker start "$container" >/dev/null`, `echo "$id" >started`), "\n"), nil
}

// Creation returns shell text that makes a job's container under the name in $container, and its files
// in $dir, which is the working directory. The further arguments of docker create are shell text too.
func Creation(j *resource.Job, fill func(resource.Text) string, more ...string) (string, error) {
	env := map[string]string{}
	for name, value := range j.Env {
		env[name] = fill(value)
	}
	work := []string{"rm -rf files", "mkdir files"}
	arguments := []string{`--name "$container"`}
	for i, f := range j.Files {
		file := fmt.Sprint("files/", i)
		content := base64.StdEncoding.EncodeToString(append([]byte(fill(f.Content)), f.Bytes...))
		work = append(work, fmt.Sprintf("printf %%s '%s' | base64 -d >%s", content, file), fmt.Sprintf("chmod %o %s", f.Mode, file))
		if f.Owner != "" && j.Node() != "" {
			work = append(work, Quote("chown", f.Owner, file))
		}
		arguments = append(arguments, `--volume "$dir"/`+Quote(file+":"+f.Path+":ro"))
	}
	command, err := create(env, strings.Join(slices.Concat(arguments, more, []string{Quote(containerWords(j, fill)...)}), " "))
	return strings.Join(append(work, command), "\n"), err
}

// containerWords returns the arguments of docker create that hold no secret.
func containerWords(j *resource.Job, fill func(resource.Text) string) []string {
	words := []string{"--pull", pullPolicy(&j.Spec)}
	option := func(name, value string) {
		if value != "" {
			words = append(words, name+"="+value)
		}
	}
	option("--user", j.User)
	for _, mount := range j.Mounts {
		option("--volume", mount)
	}
	if limits := j.Resources; limits != nil {
		option("--memory", strings.TrimSuffix(limits.Memory, "i")) // Docker's k, m and g are powers of 1024
		if limits.CPU != nil {
			option("--cpus", strconv.FormatFloat(*limits.CPU, 'f', 3, 64))
		}
	}
	command := j.Cmd
	if j.Entrypoint != nil {
		var program string
		if entrypoint := *j.Entrypoint; len(entrypoint) > 0 {
			program, command = fill(entrypoint[0]), slices.Concat(entrypoint[1:], command)
		}
		words = append(words, "--entrypoint="+program)
	}
	words = append(words, j.Image)
	for _, word := range command {
		words = append(words, fill(word))
	}
	return words
}

// pullPolicy has Docker pull when the controller would.
func pullPolicy(spec *resource.Spec) string {
	switch {
	case spec.PullPolicy == "never":
		return "never"
	case spec.AlwaysPulls():
		return "always"
	}
	return "missing"
}
