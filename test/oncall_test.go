package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

const dbManifest = "manifests/b/db.toml"

// onCallWorld is a pairWorld that runs db on the agent, and web, which depends on it, on the master.
func onCallWorld(t *testing.T) *world {
	w := pairWorld(t)
	w.manifest("b", "db", "db:1", `env.KEY = "${secrets.KEY}"`, `volume.path = "/data"`, "protect = true")
	w.manifest("a", "web", "web:1", `domain = "www.pair.test"`, `depends_on = ["db"]`)
	w.converge()
	return w
}

// worstNight takes the controller away and breaks the manifest of db.
func (w *world) worstNight() {
	w.write(dbManifest, "<<<<<<< HEAD\n")
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.System == "controller" {
			return sandbox.Drop
		}
		return sandbox.None
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestExec(t *testing.T) {
	w := onCallWorld(t)
	w.controller.Host("b").OnExec(func(p hosts.Process) int {
		if p.Words[0] == "true" {
			return 0
		}
		fmt.Fprintf(p.Stderr, "%s %q %t", p.Container.Name, p.Words, p.Sizes != nil)
		_, _ = io.Copy(p.Stdout, p.Stdin)
		return 3
	})
	dump := strings.Repeat("\x00\xff\x1b[0m\r\n::error::a-value", 200_000)
	feed := func(app *cli.App) { app.Stdin = strings.NewReader(dump) }
	exec := func(adjust func(*cli.App), words ...string) result {
		return w.runApp(t.Context(), adjust, append([]string{"exec", "--env=prod", "db", "--"}, words...)...)
	}
	passesAll := func() {
		t.Helper()
		r := exec(feed, "psql", "-c", "it's $HOME; `x`")
		const want = "orca-db [\"psql\" \"-c\" \"it's $HOME; `x`\"] false"
		if r.status != 3 || r.stdout != dump || !strings.HasSuffix(r.stderr, want) {
			t.Fatalf("exit %d, with %d of %d bytes\n%s", r.status, len(r.stdout), len(dump), r.stderr)
		}
	}
	passesAll()
	w.expect(exec(feed, "true"), 0)
	w.expect(exec(func(app *cli.App) { feed(app); app.Stdout = fullDisk{} }, "cat"), 1, "no space left")
	w.expect(w.run("exec", "db", "psql"), 1, "then -- and a command")
	w.expect(w.run("exec", "wbe", "--", "sh"), 1, "wbe has no container", "web")

	w.remove(dbManifest)
	w.machine("c", 30)
	for _, vm := range []string{"a", "c"} { // moves that are not applied yet
		w.manifest(vm, "db", "db:1")
		passesAll()
		w.remove("manifests/" + vm + "/db.toml")
	}
	w.worstNight()
	passesAll()
	w.controller.Docker("b").Stop("orca-db")
	w.expect(exec(feed, "true"), 1, "db does not run: its container on b is exited", "orca logs --env prod db")
}

func TestExecOnATerminal(t *testing.T) {
	w := onCallWorld(t)
	w.controller.Host("b").OnExec(func(p hosts.Process) int {
		for range 2 {
			fmt.Fprintln(p.Stdout, <-p.Sizes)
		}
		key := make([]byte, 1)
		_, _ = p.Stdin.Read(key)
		return int(key[0])
	})
	s := w.onTerminal(w.command("exec", "--env=prod", "db", "--", "sh"))
	s.await("{80 24}")
	s.resize(50, 132)
	s.await("{132 50}")
	s.press("\x03")
	s.endsWith(3)
}

func TestExecUsesTheLocalDocker(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	w.write("overlays/dev/overlay.toml", "[env]\nlocal = true\n")
	w.write("manifests/db.toml", "name = \"db\"\nimage = \"db:1\"\n")
	w.write("bin/docker", `#!/bin/sh
case $1 in
ps) echo 1d ;;
inspect) echo '[{"Id": "1d", "Name": "/orca-db", "State": {"Status": "running"}, "Config": {"Labels": {"orca.managed": "true"}}}]' ;;
*) read -r line; echo "$* < $line"; exit 4 ;;
esac
`)
	w.check(os.Chmod(filepath.Join(w.dir, "bin/docker"), 0o755))
	cmd := w.command("exec", "--env=dev", "db", "--", "psql", "-q")
	cmd.Env, cmd.Stdin = append(cmd.Env, "PATH="+filepath.Join(w.dir, "bin")), strings.NewReader("select\n")
	out, _ := cmd.CombinedOutput()
	w.expect(result{status: cmd.ProcessState.ExitCode(), stdout: string(out)}, 4, "exec --interactive 1d psql -q < select")
}

func TestOnCallWithoutSSH(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	w.converge()
	for _, args := range [][]string{{"exec", "api", "--", "sh"}, {"forward", "api", "80"}, {"logs", "api", "--since=1h"}} {
		w.expect(w.run(args[0], args[1:]...), 1, "needs SSH", "Add [ssh] to overlays/prod/overlay.toml")
	}
	w.controller.SetLogs("api", "one\n")
	w.controller.SetLogs("web", "two\n")
	w.equal(w.must("logs", "api", "web").String(), "api | one\nweb | two\n")
	w.expect(w.run("status", "api", "--check"), 0, "running, 1 of 1 replica", "Last change")
	w.renews("api", "api", "web")
	w.renews("web", "web")
	w.must("plan", "--detailed-exitcode")

	w.variables["ORCA_LEDGER_URL"] = t.TempDir()
	w.renews("api", "api", "web") // the tree has its spec
	w.must("plan", "--detailed-exitcode")
}

// shouter answers only once its client has finished sending.
func shouter(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			heard, _ := io.ReadAll(conn)
			_, _ = io.WriteString(conn, strings.ToUpper(string(heard)))
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func TestForward(t *testing.T) {
	w := onCallWorld(t)
	taken := shouter(t)
	w.controller.Host("b").Serve(5432, taken)
	for _, ports := range []string{"0", "http", "0.0.0.0:1:5432", "70000", ":5432"} {
		w.expect(w.run("forward", "db", ports), 1, "is not PORT or LOCAL:PORT")
	}
	w.expect(w.run("forward", "db", strings.TrimPrefix(taken, "127.0.0.1:")+":5432"), 1, "0:5432 pick a free one")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	said, stdout := io.Pipe()
	ended := make(chan result, 1)
	go func() {
		defer stdout.Close()
		ended <- w.runApp(ctx, func(app *cli.App) { app.Stdout = stdout }, "forward", "--env=prod", "db", "0:5432")
	}()
	line := make([]byte, 200)
	_, err := said.Read(line)
	w.check(err)
	address := strings.Fields(string(line))[1]
	w.equal(address[:10], "127.0.0.1:")
	ask := func(text string) string {
		conn, err := net.Dial("tcp", address)
		w.check(err)
		defer conn.Close()
		_, _ = io.WriteString(conn, text)
		_ = conn.(*net.TCPConn).CloseWrite()
		answer, _ := io.ReadAll(conn)
		return string(answer)
	}
	w.equal(ask("hello"), "HELLO")
	w.controller.Docker("b").Stop("orca-db")
	w.equal(ask("anyone?"), "")
	w.must("restart", "db")
	w.must("plan", "--detailed-exitcode")
	w.worstNight()
	w.equal(ask("again"), "AGAIN")

	idle, err := net.Dial("tcp", address)
	w.check(err)
	defer idle.Close()
	interrupt()
	w.expect(<-ended, 0, "a connection was dropped: db does not run")
}

// renews checks that the restart of a service gives exactly these new containers, which are like the old.
func (w *world) renews(service string, want ...string) result {
	w.t.Helper()
	describe := func(c controller.Container) string {
		delete(c.Env, resource.AttemptVariable)
		return fmt.Sprint(c.Image, c.Env, c.Mounts, c.Volume, c.State)
	}
	before := map[string]controller.Container{}
	for _, c := range w.controller.Containers() {
		before[c.Name] = c
	}
	r := w.must("restart", strings.Fields(service)...)
	var renewed []string
	for _, c := range w.controller.Containers() {
		old := before[c.Name]
		old.State = controller.Running
		if c.Serial != old.Serial {
			w.equal(describe(c), describe(old))
			renewed = append(renewed, c.Service)
		}
	}
	w.equal(fmt.Sprint(slices.Compact(renewed)), fmt.Sprint(want))
	return r
}

func TestRestartKeepsWhatRuns(t *testing.T) {
	w := onCallWorld(t)
	w.expect(w.renews("db", "db", "web"), 0, "restarts with it: web")
	w.renews("web", "web")
	w.renews("web db", "db", "web")
	w.converge()

	sound := w.read(dbManifest)
	w.write("secrets.env", "KEY=rotated\n")
	w.replace(dbManifest, "db:1", "db:2")
	w.renews("db", "db", "web")
	w.write(dbManifest, "<<<<<<< HEAD\n")
	w.renews("db", "db", "web")

	w.variables["ORCA_LEDGER_URL"] = t.TempDir()
	w.expect(w.renews("db", "db"), 0, "it is paused and started")
	w.write("manifests/a/web.toml", "<<<<<<< HEAD\n")
	w.renews("web", "web")

	w.write("secrets.env", "KEY=a-value\n")
	w.write(dbManifest, sound)
	w.manifest("a", "web", "web:1", `domain = "www.pair.test"`, `depends_on = ["db"]`)
	w.must("plan", "--detailed-exitcode")
}

func TestARestartThatCannotBe(t *testing.T) {
	w := onCallWorld(t)
	w.expect(w.run("restart", "wbe"), 1, "no such service", "web")
	w.must("stop", "web")
	w.expect(w.run("restart", "web"), 1, "it is paused", "orca start --env prod web")
	w.must("start", "web")

	w.write("secrets.env", "KEY=rotated\n")
	w.controller.Break("db:1", controller.Exits)
	failed := w.run("restart", "db")
	w.expect(failed, 1, "orca logs --env prod db")
	if strings.Contains(failed.String(), "a-value") {
		t.Fatalf("the old secret shows:\n%s", failed)
	}
	w.controller.Mend("db:1")
	w.renews("db", "db", "web")

	w.replace(dbManifest, "db:1", "db:2")
	w.controller.Break("db:2", controller.TimesOut)
	w.controller.Docker("b").Load("db:2")
	w.expect(w.run("apply", "--yes"), 1)
	w.controller.Mend("db:2")
	w.expect(w.run("restart", "db"), 1, "not certain which spec it runs")
	w.runs("db", "db:1")
	w.converge()
}

func TestStatusOfOneService(t *testing.T) {
	w := onCallWorld(t)
	w.variables["ORCA_ACTOR"] = "ada"
	w.must("restart", "db")
	w.expect(w.run("status", "db", "--check"), 0, "running for ", "Last exit     none",
		"16 MiB of 64 MiB (25%)", "sha256:", "restart by ada")
	w.expect(w.run("status", "web"), 0, "www.pair.test, until 20", "(run 1, succeeded)")
	w.expect(w.run("status", "wbe"), 1, `has a service "wbe"`, "web")

	w.controller.Docker("b").Crash("orca-db", controller.Crash{ExitCode: 137, OutOfMemory: true, Restarts: true})
	w.expect(w.run("status", "db", "--check"), 1, "Restarts      1", "code 137, out of memory", "has restarted orca-db")
	var status resource.Status
	w.check(json.Unmarshal([]byte(w.must("status", "db", "--format=json").stdout), &status))
	db := status.Services[0]
	w.equal(fmt.Sprint(len(status.Services), *db.Containers[0].LastExit.OutOfMemory, db.LastChange.Run), "1 true 2")

	w.controller.Docker("b").Crash("orca-db", controller.Crash{ExitCode: 2})
	w.worstNight()
	w.expect(w.run("status", "db"), 1, "exited", "code 2, ", "restart by ada", "reading the controller")
}

func TestStatusChecks(t *testing.T) {
	w := onCallWorld(t)
	w.expect(w.run("status", "--check"), 0, "a   data  /var/lib/docker  2 GiB of 20 GiB (10%)", "b   root")

	w.controller.Host("a").Fill("/var/lib/docker", 95)
	w.must("stop", "web")
	w.must("status")
	w.expect(w.run("status", "--check"), 1, "vm/a is unhealthy: /var/lib/docker is 95% full", "service/web is unhealthy: it is paused")
	var checked struct{ Unhealthy []resource.Notice }
	r := w.run("status", "--check", "--format=json")
	w.check(json.Unmarshal([]byte(r.stdout), &checked))
	w.equal(fmt.Sprint(r.status, len(checked.Unhealthy)), "1 2")

	w.silenceSSH("b", hosts.Dial)
	w.expect(w.run("status"), 0, "(95%)", "vm/b: its disks could not be read", "db:1")
	w.expect(w.run("status", "--check"), 1, "vm/b is unhealthy")
}

func TestLogsOfSeveralServices(t *testing.T) {
	w := onCallWorld(t)
	w.controller.SetLogs("db", "2020-01-01T00:00:00Z old\n2020-01-01T02:00:00Z key a-value\nlast words")
	w.controller.SetLogs("web", strings.Repeat("GET /\n", 150))
	w.equal(w.must("logs", "db", "web", "db", "--tail=1").String(), "db  | last words\nweb | GET /\n")
	w.equal(w.must("logs", "db", "--since=2020-01-01 01:00").String(), "2020-01-01T02:00:00Z key (secret)\nlast words")
	w.equal(w.must("logs", "db", "--since=2020-01-01T02:30:00+01:00", "--tail=1").String(), "last words")
	w.equal(w.must("logs", "web", "--since=15m").String(), strings.Repeat("GET /\n", 150))
	w.expect(w.run("logs", "db", "--since=yesterday"), 1, "neither a duration nor a time")
	w.expect(w.run("logs", "wbe", "db"), 1, "wbe has no container", "last words")

	w.controller.Docker("a").Stop("orca-web")
	w.worstNight()
	w.expect(w.run("logs", "db", "web", "-f"), 0, "db  | 2020-01-01T02:00:00Z key (secret)\n", "web | GET /\n", "the log of web has ended")
}

func TestReplicasOnCall(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web:1", "replicas = 9")
	w.manifest("a", "web-10", "other:1")
	w.converge()
	w.controller.SetLogs("web", "up\n")
	logs := w.must("logs", "web").stdout
	w.equal(fmt.Sprint(strings.Count(logs, "\n"), " ", logs[:22]), "9 web-0 | up\nweb-1 | up\n")
	w.expect(w.run("logs", "web", "-f"), 1, "at most 8 logs of a")
	w.expect(w.run("exec", "web", "--", "sh"), 126, "In orca-web-0 on a.")
	w.expect(w.run("status", "web"), 0, "orca-web-0 on a", "orca-web-8 on a")
	w.renews("web", "web")
	w.converge()
}

func TestHistoryOfOneAddress(t *testing.T) {
	w := onCallWorld(t)
	w.must("restart", "db")
	w.must("restart", "web")
	w.must("restart", "web")
	runs := func(flags ...string) string {
		var shown []string
		for _, line := range strings.Split(strings.TrimSpace(w.must("history", flags...).stdout), "\n")[1:] {
			_, services, _ := strings.Cut(line, "succeeded")
			shown = append(shown, line[:2]+strings.TrimSpace(services))
		}
		return strings.Join(shown, "; ")
	}
	w.equal(runs(), "4 web; 3 web; 2 db, web; 1 db, web")
	w.equal(runs("--only=service/d*", "--limit=1"), "2 db, web")
	w.equal(runs("--only=dns"), "1 db, web")
	w.expect(w.run("history", "--only=service/nobody"), 0, "has changed service/nobody")
	w.expect(w.run("history", "--only=db"), 1, "is not a kind, an address or a glob")
	w.expect(w.run("history", "1", "--only=dns"), 1, "--only is for the list")
	w.must("plan", "--detailed-exitcode")
}
