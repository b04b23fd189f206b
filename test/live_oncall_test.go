//go:build live

package test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// checkOnCall needs PostgreSQL as db on the agent data, and web, which depends on it, on the master edge.
func checkOnCall(l *lab) {
	l.t.Helper()
	inDB := func(words ...string) *exec.Cmd {
		return l.command(append([]string{"exec", "--env=prod", "db", "--"}, words...)...)
	}

	l.step("exec: a dump, bytes, an exit status and a terminal")
	l.write("dump.sql", "DROP TABLE IF EXISTS pager;\nCREATE TABLE pager (who text);\nCOPY pager FROM stdin;\nada\ngrace\n\\.\n")
	dump, err := os.Open(filepath.Join(l.dir, "dump.sql"))
	l.check(err)
	defer dump.Close()
	restore := inDB("psql", "-U", "postgres")
	restore.Stdin = dump
	l.expect(l.finish(restore), 0, "COPY 2")
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	cat, deaf := inDB("cat"), inDB("sh", "-c", "exit 0")
	cat.Stdin, deaf.Stdin = strings.NewReader(string(noise)), strings.NewReader(string(noise))
	if r := l.finish(cat); r.stdout != string(noise) {
		l.t.Fatalf("%d of %d bytes came back, or others: exit %d\n%s", len(r.stdout), len(noise), r.status, r.stderr)
	}
	l.expect(l.finish(deaf), 0)
	l.expect(l.finish(inDB("sh", "-c", `echo "$1" >&2; exit 7`, "sh", "it's $HOME")), 7, "it's $HOME")
	const sizes = `trap 'exit 5' INT; shopt -s checkwinsize; while :; do sleep 0.2; echo $LINES $COLUMNS; done`
	screen := l.onTerminal(inDB("bash", "-c", sizes))
	screen.await("24 80")
	screen.resize(50, 132)
	screen.await("50 132")
	screen.press("\x03")
	screen.endsWith(5)

	l.step("forward: psql on this machine, before and after a restart")
	forward := l.command("forward", "--env=prod", "db", "0:5432")
	said, err := forward.StdoutPipe()
	l.check(err)
	l.check(forward.Start())
	defer func() { _ = forward.Process.Kill() }()
	line, _ := bufio.NewReader(said).ReadString('\n')
	var port int
	_, err = fmt.Sscanf(line, "Forwarding 127.0.0.1:%d ", &port)
	l.check(err)
	password := strings.TrimSpace(l.finish(inDB("sh", "-c", `echo "$POSTGRES_PASSWORD"`)).stdout)
	query := func(sql string) string {
		psql := exec.Command("psql", "-XAt", "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-U", "postgres", "-c", sql)
		psql.Env = append(os.Environ(), "PGPASSWORD="+password)
		r := l.finish(psql)
		l.expect(r, 0)
		return strings.TrimSpace(r.stdout)
	}
	l.equal(query("SELECT count(*) FROM pager"), "2")

	l.step("restart: on the agent with its dependent, and on the master")
	const started = "SELECT pg_postmaster_start_time()"
	inspectWeb := func(format string) string { return l.on("edge", "docker inspect -f '"+format+"' orca-web") }
	webID := func() string { return inspectWeb("{{.Id}}") }
	db, first := query(started), webID()
	l.expect(l.orca("restart", "db"), 0, "restarts with it: ", "service/web")
	second := webID()
	l.serves("web/", "1")
	l.request(http.MethodGet, "web/exit", "") // the restart that follows mends its route, for which the controller takes 30 s
	l.eventually("web", "1 running", func() string { return inspectWeb("{{.RestartCount}} {{.State.Status}}") })
	l.expect(l.orca("status", "web"), 0, "code 1, ", "web."+l.zone+", until ")
	l.expect(l.orca("restart", "web"), 0)
	if query(started) == db || second == first || webID() == second {
		l.t.Fatalf("a restart has left the old process")
	}
	l.equal(query("SELECT count(*) FROM pager"), "2")
	l.check(forward.Process.Signal(os.Interrupt))
	l.check(forward.Wait())
	l.serves("web/", "1")
	l.expect(l.orca("plan", "--detailed-exitcode"), 0)
	l.expect(l.orca("history", "--only=service/db", "--limit=1"), 0, "restart", "db, ")

	l.step("status and logs")
	l.expect(l.orca("status"), 0, "edge  root", "data  root")
	l.expect(l.orca("status", "db", "--check"), 0, "running for ", "sha256:", "restart by tester")
	l.expect(l.orca("logs", "db", "web", "--since=5m"), 0, "db  | ", "ready to accept connections", "web | ", "version 1 is up")
	l.equal(l.orca("logs", "db", "--since=2100-01-01").String(), "")
}
