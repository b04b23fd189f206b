//go:build live

package test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// floods opens a thousand connections at once, and has each answered while all are open.
func (l *lab) floods(address string) {
	l.t.Helper()
	conns := make([]net.Conn, 1000)
	var clients errgroup.Group
	for i := range conns {
		clients.Go(func() (err error) {
			conns[i], err = net.DialTimeout("tcp", address, time.Minute)
			if err != nil {
				return err
			}
			l.t.Cleanup(func() { _ = conns[i].Close() })
			_ = conns[i].SetDeadline(time.Now().Add(2 * time.Minute))
			fmt.Fprint(conns[i], "GET / HTTP/1.1\r\nHost: any\r\n\r\n")
			resp, err := http.ReadResponse(bufio.NewReader(conns[i]), nil)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		})
	}
	l.check(clients.Wait())
	// The lab enforces no memory limit, so what the processes take is added up.
	const sumMemory = `for p in $(pgrep -f TCP-LISTEN:9000); do cat /proc/$p/smaps_rollup /proc/$p/status; done 2>/dev/null |
		awk '/^(Pss|VmPTE):/ { kb += $2 } END { print int(kb / 1024) }'`
	l.test.Log("with 1,000 connections, in MiB:", l.on("edge", sumMemory))
	const listenOverflows = `awk '/^TcpExt/ { if (n++) print $i; else for (i = NF; $i != "ListenOverflows"; i--); }' /proc/net/netstat`
	l.equal(l.on("edge", "nsenter -n -t $(pgrep -of TCP-LISTEN:9000) "+listenOverflows), "0")
	for _, conn := range conns {
		_ = conn.Close()
	}
}

// echoes checks that a datagram of nearly the largest size comes back whole.
func (l *lab) echoes(address string) {
	l.t.Helper()
	sent := bytes.Repeat([]byte("0123456789"), 6000)
	l.eventually("the echo", "whole", func() string {
		conn, err := net.Dial("udp", address)
		l.check(err)
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
		_, _ = conn.Write(sent)
		echo := make([]byte, 1<<16)
		if n, err := conn.Read(echo); !bytes.Equal(echo[:n], sent) {
			return fmt.Sprint(n, " bytes, ", err)
		}
		return "whole"
	})
}

// publicIP returns the master's.
func (l *lab) publicIP(host string) string {
	conn, err := l.dial(l.test.Context(), "tcp", host+"."+l.zone+":22")
	l.check(err)
	defer conn.Close()
	return strings.TrimSuffix(conn.RemoteAddr().String(), ":22")
}
