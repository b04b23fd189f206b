//go:build live

package test

import (
	"bufio"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestBenchCopy moves 2 GiB between two VMs behind the jump VM, by orca and by tar. `make bench ARGS=copy` runs it.
func TestBenchCopy(t *testing.T) {
	l := newLab(t, "copy", 95)
	const rule = `firewall.peer = { ports = [22], source = ["10.95.0.0/24"] }`
	l.vm("edge", 10)
	l.vm("a", 20, rule)
	l.vm("b", 30, rule)
	l.service("a", "big", "1", `volume.path = "/data"`)
	l.apply()
	l.on("a", "cd "+volumeOf("big")+" && head -c 2G /dev/urandom | split -b 16M && sync")
	want := l.inventory("a", volumeOf("big"))
	from, to, host := "a", "b", map[string]int{"a": 20, "b": 30}
	for range 3 {
		l.on(from, fmt.Sprintf("umask 077; echo '%s' >/root/key", l.read("ssh.key")))
		unpack := "mkdir plain && tar -C plain -xf - && sync -f plain"
		direct := timed(func() {
			l.on(from, fmt.Sprintf("tar -C %s -cf - . | ssh -i /root/key -o StrictHostKeyChecking=accept-new ubuntu@%s '%s'",
				volumeOf("big"), l.ip(host[to]), unpack))
		})
		l.on(to, "rm -r /home/ubuntu/plain; sync")
		// `orca ssh` is OpenSSH, by the way that the copy takes.
		pipe := l.command()
		pipe.Path, pipe.Args = "/bin/bash", []string{"bash", "-o", "pipefail", "-c", fmt.Sprintf(
			"orca ssh --env=prod %s -- sudo tar -C %s -cf - . | orca ssh --env=prod %s -- '%s'", from, volumeOf("big"), to, unpack)}
		relayed := timed(func() { l.expect(l.finish(pipe), 0) })
		l.on(to, "rm -r /home/ubuntu/plain; docker volume rm -f orca-big-data; sync")

		l.remove("manifests/" + from + "/big.toml")
		l.service(to, "big", "1", `volume.path = "/data"`)
		took, checked, memory := l.timeMove()
		l.equal(l.inventory(to, volumeOf("big")), want)
		t.Logf("tar: %.1f s from VM to VM, %.1f s through this machine; orca: %.1f s, %.1f s until checked and in place; %d MiB",
			direct.Seconds(), relayed.Seconds(), took.Seconds(), checked.Seconds(), memory>>10)
		from, to = to, from
	}
	l.destroy()
}

// timeMove returns how long the copy takes, by itself and with all that follows it, and orca's peak memory in KiB.
func (l *lab) timeMove() (copied, placed time.Duration, memory int64) {
	cmd := l.command("apply", "--env=prod", "--yes", "--keep-data=service/big")
	stderr, err := cmd.StderrPipe()
	l.check(err)
	l.check(cmd.Start())
	var start time.Time
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		switch line := lines.Text(); {
		case strings.Contains(line, "copying") && start.IsZero():
			start = time.Now()
		case strings.Contains(line, "checking the copy"):
			copied = time.Since(start)
		case strings.Contains(line, "data/big: updated"):
			placed = time.Since(start)
		}
	}
	l.check(cmd.Wait())
	return copied, placed, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
}
