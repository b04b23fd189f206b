package test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"yourplatform.com/orca/internal/render"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
	"yourplatform.com/orca/internal/tree"
)

type boxKey struct{}

// A box is a script's sandbox, and the environment that it last chose.
type box struct {
	*sandbox.Sandbox
	env        *resource.Environment
	controller *sandbox.Controller
}

func scriptCommands() map[string]func(*testscript.TestScript, bool, []string) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, f := range map[string]func(*testscript.TestScript, *box, []string){
		"tree": cmdTree, "replace": cmdReplace, "append": cmdAppend, "sandbox": cmdSandbox, "secret": cmdSecret,
		"controller": cmdController, "api": cmdAPI, "containers": cmdContainers, "container-env": cmdContainerEnv,
		"keys": cmdKeys, "requests": cmdRequests, "writes": cmdWrites, "fault": cmdFault, "converged": cmdConverged,
		"dns": cmdDNS, "servers": cmdServers, "registry": cmdRegistry, "push": cmdPush, "serve": cmdServe, "keygen": cmdKeygen,
		"jobs": cmdJobs,
	} {
		commands[name] = func(ts *testscript.TestScript, neg bool, args []string) {
			if neg {
				ts.Fatalf("%s cannot be negated", name)
			}
			f(ts, ts.Value(boxKey{}).(*box), args)
		}
	}
	return commands
}

// copyTree copies the tree "shop" or "platform" into dir, with nothing to settle.
func copyTree(repo, name, dir string) error {
	from := filepath.Join(repo, "test/testdata", name)
	if name == "platform" {
		from = repo
	}
	for _, part := range []string{"manifests", "overlays", "vms", "dns"} {
		if err := os.CopyFS(filepath.Join(dir, part), os.DirFS(filepath.Join(from, part))); err != nil {
			return err
		}
	}
	for _, file := range []string{"cluster.toml.tmpl", "dev.env"} {
		if data, err := os.ReadFile(filepath.Join(from, file)); err == nil {
			if err := os.WriteFile(filepath.Join(dir, file), data, 0o666); err != nil {
				return err
			}
		}
	}
	for _, env := range []string{"dev", "stage", "prod"} {
		file := filepath.Join(dir, tree.OverlayFile(env))
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		text := strings.ReplaceAll(string(data), strings.Repeat("0", 64), hosts.Checksum())
		before, after, _ := strings.Cut(text, "[controller]\n")
		if err := os.WriteFile(file, []byte(before+"\n[controller]\nsettle = \"0s\"\n"+after), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// tree shop|platform: copies that tree into the current folder.
func cmdTree(ts *testscript.TestScript, _ *box, args []string) {
	ts.Check(copyTree(ts.Getenv("REPO"), args[0], ts.MkAbs(".")))
}

// replace FILE OLD NEW: edits a file. \n stands for a newline.
func cmdReplace(ts *testscript.TestScript, _ *box, args []string) {
	text, from, to := ts.ReadFile(args[0]), strings.ReplaceAll(args[1], `\n`, "\n"), strings.ReplaceAll(args[2], `\n`, "\n")
	if !strings.Contains(text, from) {
		ts.Fatalf("%s has no %q", args[0], from)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, from, to)), 0o666))
}

// append FILE LINE...: adds lines to a file.
func cmdAppend(ts *testscript.TestScript, _ *box, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(ts.ReadFile(args[0])+strings.Join(args[1:], "\n")+"\n"), 0o666))
}

func renderEnv(dir, name string) (*resource.Environment, error) {
	t, err := tree.Load(dir)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	env, problems := render.Environment(t, name)
	if problems.HasErrors() {
		return nil, fmt.Errorf("%s: %s", problems[0].Pos, problems[0].Summary)
	}
	return env, nil
}

// sandbox ENV [VERSION]: points orca at the simulators, and at ENV's controller.
func cmdSandbox(ts *testscript.TestScript, b *box, args []string) {
	env, err := renderEnv(ts.MkAbs("."), args[0])
	ts.Check(err)
	if b.Sandbox == nil {
		b.Sandbox = sandbox.Start("")
		ts.Defer(b.Close)
	}
	b.env, b.controller = env, b.Controller(env, strings.Join(args[1:], ""))
	if len(b.controller.Secrets()) == 0 {
		b.InventSecrets(env)
	}
	for name, value := range b.Variables(b.controller) {
		if name == "PATH" { // the script's has orca
			first, _, _ := strings.Cut(value, ":")
			value = first + ":" + ts.Getenv(name)
		}
		ts.Setenv(name, value)
	}
}

// secret NAME [VALUE]: sets or deletes a secret in Infisical.
func cmdSecret(_ *testscript.TestScript, b *box, args []string) {
	if source := b.env.Secrets; len(args) == 1 {
		b.Infisical.Delete(source.Environment, source.Path, args[0])
	} else {
		b.Infisical.Set(source.Environment, source.Path, args[0], args[1])
	}
}

// controller break IMAGE FAULT | mend IMAGE | busy SERVICE N | logs SERVICE TEXT | join|disconnect|leave|drain NODE
func cmdController(ts *testscript.TestScript, b *box, args []string) {
	c := b.controller
	switch args[0] {
	case "break":
		c.Break(args[1], map[string]controller.Fault{
			"pull": controller.PullFails, "timeout": controller.TimesOut, "exits": controller.Exits,
			"exits-later": controller.ExitsLater, "crash-loop": controller.CrashLoops,
		}[args[2]])
	case "busy":
		times, err := strconv.Atoi(args[2])
		ts.Check(err)
		c.Busy(args[1], times)
	case "logs":
		c.SetLogs(args[1], args[2])
	default:
		verbs := map[string]func(string){"mend": c.Mend, "join": c.Join, "disconnect": c.Disconnect, "leave": c.Leave, "drain": c.Drain}
		verbs[args[0]](args[1])
	}
}

// api METHOD PATH [BODY]: calls the controller, as someone at its own command line would.
func cmdAPI(ts *testscript.TestScript, b *box, args []string) {
	req, err := http.NewRequest(args[0], b.controller.URL+"/api/v1"+args[1], strings.NewReader(strings.Join(args[2:], "")))
	ts.Check(err)
	req.Header.Set("Authorization", "Bearer "+sandbox.ControllerToken)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	ts.Check(err)
	defer resp.Body.Close()
	_, err = io.Copy(ts.Stdout(), resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		ts.Fatalf("%s: %v", resp.Status, err)
	}
}

// containers: prints what really runs. The last column changes when a container is replaced.
func cmdContainers(ts *testscript.TestScript, b *box, _ []string) {
	out := ts.Stdout()
	for _, c := range b.controller.Containers() {
		fmt.Fprintln(out, c.Name, c.Node, c.Image, c.State, c.Serial)
	}
}

// container-env SERVICE: prints the variables that its container got.
func cmdContainerEnv(ts *testscript.TestScript, b *box, args []string) {
	out := ts.Stdout()
	for _, c := range b.controller.Containers() {
		for _, name := range slices.Sorted(maps.Keys(c.Env)) {
			if c.Service == args[0] {
				fmt.Fprintf(out, "%s=%s\n", name, c.Env[name])
			}
		}
	}
}

// keys: prints the keys of the controller's secret store.
func cmdKeys(ts *testscript.TestScript, b *box, _ []string) {
	fmt.Fprintln(ts.Stdout(), strings.Join(slices.Sorted(maps.Keys(b.controller.Secrets())), "\n"))
}

// requests: prints the requests since the last "requests" or "writes".
func cmdRequests(ts *testscript.TestScript, b *box, _ []string) {
	out := ts.Stdout()
	for _, r := range b.Tap.Take() {
		fmt.Fprintln(out, r)
	}
}

// writes: prints those of them that may change something.
func cmdWrites(ts *testscript.TestScript, b *box, _ []string) {
	out := ts.Stdout()
	for _, r := range writes(b.Tap.Take()) {
		fmt.Fprintln(out, r)
	}
}

func writes(requests []sandbox.Request) []sandbox.Request {
	return slices.DeleteFunc(requests, func(r sandbox.Request) bool { return !r.Writes() })
}

// fault [FAULT PATTERN]: makes the requests that match fail, or none.
func cmdFault(_ *testscript.TestScript, b *box, args []string) {
	if len(args) == 0 {
		b.Tap.Intercept(nil)
		return
	}
	pattern := regexp.MustCompile(args[1])
	b.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if pattern.MatchString(r.String()) {
			return sandbox.Fault(args[0])
		}
		return sandbox.None
	})
}

// converged [FLAG...]: checks that a plan is empty and that another apply writes nothing.
func cmdConverged(ts *testscript.TestScript, b *box, args []string) {
	b.Tap.Take()
	args = append([]string{"--env", b.env.Name}, args...)
	ts.Check(ts.Exec("orca", append([]string{"plan", "--detailed-exitcode"}, args...)...))
	ts.Check(ts.Exec("orca", append([]string{"apply", "--yes"}, args...)...))
	if w := writes(b.Tap.Take()); len(w) > 0 {
		ts.Fatalf("the second apply wrote: %v", w)
	}
}

// dns NAME TYPE: prints records. dns put ZONE NAME TYPE [CONTENT...]: edits them by hand.
func cmdDNS(ts *testscript.TestScript, b *box, args []string) {
	if args[0] == "put" {
		b.DNS.Put(args[1], args[2], args[3], 60, args[4:]...)
		return
	}
	fmt.Fprint(ts.Stdout(), strings.Join(b.DNS.Lookup(args[0], args[1]), "\n"))
}

// servers: prints the cloud's servers.
func cmdServers(ts *testscript.TestScript, b *box, _ []string) {
	out := ts.Stdout()
	for _, s := range b.Cloud.Servers() {
		fmt.Fprintln(out, s.Name, s.Status, s.Flavor, s.PrivateIP, cmp.Or(s.FloatingIP, "-"), s.ID)
	}
}

// jobs: prints the runs since the last "jobs". jobs fail|mend NAME. jobs fire: has the timers fire.
func cmdJobs(ts *testscript.TestScript, b *box, args []string) {
	switch {
	case len(args) == 0:
		fmt.Fprint(ts.Stdout(), strings.Join(b.controller.JobRuns(), "; "))
	case args[0] == "fire":
		for _, vm := range b.env.VMs {
			b.controller.Host(vm.Name).FireTimers()
		}
	default:
		b.controller.FailJob(args[1], args[0] == "fail")
	}
}
