package remote

import (
	"context"
	"errors"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

var (
	fingerprint = ssh.FingerprintSHA256(hostKey.PublicKey())
	recorded    = "shop-edge " + line(hostKey)
)

func unknown(reason string) string {
	return "SSH to edge: its host key " + fingerprint + " is unknown" + reason +
		"\nIf that is right, add --accept-new-host-keys, or put this line in known_hosts:\n" + strings.TrimSpace(recorded)
}

func trustedOn(source string) string {
	return "vm/edge: host key " + fingerprint + ", trusted on " + source + "; commit known_hosts"
}

func TestListedHostKeys(t *testing.T) {
	changed := func(place string) string {
		return "SSH to edge: ssh: handshake failed: its host key has changed, to " + fingerprint +
			"\nSomeone may be intercepting the connection. If the server has been rebuilt, remove " + place + "."
	}
	right, wrong := line(hostKey), line(otherKey)
	for _, tt := range []struct {
		name, ours, users string
		acceptNew         bool
		err               string
	}{
		{name: "by alias", ours: recorded},
		{name: "by address", ours: "10.0.1.10 " + right},
		{name: "by address in the user's file", users: "10.0.1.10 " + right},
		{name: "a right alias wins", ours: recorded, users: "10.0.1.10 " + wrong},
		{name: "a wrong alias wins", ours: "shop-edge " + wrong, users: "10.0.1.10 " + right, err: changed("line 1 of known_hosts")},
		{name: "changed in the user's file", users: "# mine\n10.0.1.10 " + wrong, err: changed("line 2 of users_hosts")},
		{name: "a changed key is not new", ours: "shop-edge " + wrong, acceptNew: true, err: changed("line 1 of known_hosts")},
		{name: "another VM's", ours: "shop-data " + right, err: unknown("")},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(t)
			write(t, f.keys.File, tt.ours)
			write(t, f.keys.Others[0], tt.users)
			f.keys.AcceptNew = tt.acceptNew
			equal(t, "error", f.connect(t), tt.err)
			equal(t, "attempts", len(f.dialled), 1)
			equal(t, "known_hosts", f.knownHosts(t), tt.ours)
		})
	}
}

func TestNewHostKeys(t *testing.T) {
	const (
		booting    = "Booting Linux\n"
		finished   = "Cloud-init v. 24.1 finished at noon\n"
		unreadable = "!"
	)
	block := func(key ssh.Signer) string {
		return "-----BEGIN SSH HOST KEY KEYS-----\n" + line(key) + "-----END SSH HOST KEY KEYS-----\n"
	}
	right, wrong := block(hostKey), block(otherKey)
	notAmong := "SSH to edge: its host key " + fingerprint + " is not among those in its console log\n" +
		"Someone may be intercepting the connection."
	const noLog = ", and its console log cannot be read"
	for _, tt := range []struct {
		name string
		// console is what each read of the log returns. The last stays.
		console                 []string
		started, acceptNew, yes bool
		questions               int
		err                     string
		logged                  []string
	}{
		{name: "in the log", console: []string{right}, logged: []string{trustedOn("its console log")}},
		{name: "in the last boot", console: []string{wrong + right}, logged: []string{trustedOn("its console log")}},
		{name: "in an earlier boot", console: []string{right + wrong}, err: notAmong},
		{name: "the log wins over the flag", console: []string{wrong}, started: true, acceptNew: true, err: notAmong},
		{name: "the flag", acceptNew: true, logged: []string{trustedOn("--accept-new-host-keys")}},
		{name: "yes", yes: true, questions: 1, logged: []string{trustedOn("your answer")}},
		{name: "no", questions: 1, err: unknown("")},
		{name: "an empty log", console: []string{" \n"}, questions: 1, err: unknown(noLog)},
		{name: "an unreadable log", console: []string{unreadable}, questions: 1, err: unknown(noLog + ": forbidden")},
		{name: "an old VM is not waited for", console: []string{booting, right}, questions: 1, err: unknown("")},
		{
			name: "a new VM prints it later", console: []string{unreadable, booting, booting, right}, started: true,
			logged: []string{waiting, trustedOn("its console log")},
		},
		{
			name: "a new VM finishes without it", console: []string{booting, finished, right}, started: true,
			questions: 1, err: unknown(""), logged: []string{waiting},
		},
		{
			name: "a new VM's log stays unreadable", console: []string{unreadable}, started: true,
			questions: 1, err: unknown(noLog + ": forbidden"), logged: []string{waiting},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(t)
			if tt.started {
				f.facts.SetStarted("edge")
			}
			reads, questions := 0, 0
			if tt.console != nil {
				f.keys.Console = func(context.Context, string) (string, error) {
					log := tt.console[min(reads, len(tt.console)-1)]
					reads++
					if log == unreadable {
						return "", errors.New("forbidden")
					}
					return log, nil
				}
			}
			f.keys.AcceptNew = tt.acceptNew
			f.keys.Ask = func(_ context.Context, question string) error {
				questions++
				equal(t, "question", question, "Nothing vouches for the host key of edge, "+fingerprint+". Trust it?")
				if tt.yes {
					return nil
				}
				return errors.New("no")
			}
			equal(t, "error", f.connect(t), tt.err)
			equal(t, "questions", questions, tt.questions)
			equal(t, "log", strings.Join(f.logged, "\n"), strings.Join(tt.logged, "\n"))
			wantFile := ""
			if tt.err == "" {
				wantFile = recorded
			}
			equal(t, "known_hosts", f.knownHosts(t), wantFile)
		})
	}
}

func TestForget(t *testing.T) {
	f := newFixture(t)
	others := "# kept\nshop-edge2 " + line(otherKey)
	write(t, f.keys.File, "shop-edge "+line(otherKey)+others)
	write(t, f.keys.Others[0], "10.0.1.10 "+line(otherKey))
	equal(t, "listed before", f.keys.Listed("edge"), true)
	equal(t, "error of Forget", f.keys.Forget("edge"), nil)
	equal(t, "listed after", f.keys.Listed("edge"), false)

	// What the user's file has for the address is the old server's too.
	f.keys.AcceptNew = true
	equal(t, "error", f.connect(t), "")
	equal(t, "known_hosts", f.knownHosts(t), others+recorded)
}

func TestHostKeyMustBeKept(t *testing.T) {
	for want, saved := range map[string]error{
		"SSH to edge: read-only":                             errors.New("read-only"),
		"SSH to edge: known_hosts has not kept its host key": nil,
	} {
		f := newFixture(t)
		f.keys.AcceptNew = true
		f.keys.Save = func([]byte) error { return saved }
		equal(t, "error", f.connect(t), want)
	}
}
