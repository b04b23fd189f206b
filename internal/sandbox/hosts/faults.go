package hosts

import (
	"io"
	"regexp"
	"strings"

	"github.com/pkg/sftp"
)

// A Call is one thing that a host is asked over SSH.
type Call struct {
	VM string
	// Verb is Dial, Login, Exec, or a method of SFTP, such as Get, Put or Rename.
	Verb string
	// Object is the path, or the command without the script of a guest.Task.
	Object string
}

// The verbs that are not SFTP's.
const (
	Dial  = "Dial"  // any fault refuses the connection
	Login = "Login" // any fault closes it before the handshake
	Exec  = "Exec"
)

func (c Call) String() string { return c.VM + " " + c.Verb + " " + c.Object }

var (
	writingVerbs    = regexp.MustCompile(`^(Put|Setstat|Rename|Remove|Mkdir|Rmdir)$`)
	writingCommands = regexp.MustCompile(`^(curl|flock /run|systemd-run|pull|docker (stop|rm|image rm)|nft (-f|flush|add|delete)|` +
		`data (reserve|init|take|receive|fetch|convert|swap|clear|check|halt|revive)|` +
		`(mount|unmount|grow)_volume|systemctl (daemon-reload|reload|restart|start|stop|enable|disable))\b`)
)

// Writes reports whether the call may change something.
func (c Call) Writes() bool {
	return writingVerbs.MatchString(c.Verb) || c.Verb == Exec && writingCommands.MatchString(c.Object)
}

// A Fault is a way in which a call goes wrong.
type Fault string

// Only the last changes the host.
const (
	None       Fault = ""
	Error      Fault = "error"       // exit status 1, or SFTP's "failure"
	Drop       Fault = "drop"        // the session closes before the call is served
	LostAnswer Fault = "lost-answer" // it closes after
)

// Intercept has f, or nobody if it is nil, decide the fate of each call. It may
// be called for several at once.
func (h *Host) Intercept(f func(Call) Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = f
}

func (h *Host) fault(verb, object string) Fault {
	h.mu.Lock()
	f := h.intercept
	h.mu.Unlock()
	if f == nil {
		return None
	}
	return f(Call{h.Name, verb, object})
}

// answeringAt returns the host's address on loopback, or "" if it refuses the connection.
func (h *Host) answeringAt() string {
	if h.fault(Dial, "") != None {
		return ""
	}
	return h.address
}

// A tappedSession serves the calls of one SSH session, as far as the host's faults let it.
type tappedSession struct {
	host    *Host
	channel io.Closer
}

func serveCall[T any](s tappedSession, verb, object string, serve func() (T, error)) (T, error) {
	switch s.host.fault(verb, object) {
	case None:
		return serve()
	case LostAnswer:
		_, _ = serve()
		_ = s.channel.Close()
	case Drop:
		_ = s.channel.Close()
	}
	var nothing T
	return nothing, injected(1)
}

func (s tappedSession) run(words []string, input io.Reader) (string, error) {
	if isDataCommand(words) {
		return s.serveData(words, input)
	}
	shown, _ := withoutScript(words)
	return serveCall(s, Exec, strings.Join(shown, " "), func() (string, error) { return s.host.Run(words...) })
}

func (s tappedSession) handlers() sftp.Handlers {
	return sftp.Handlers{FileGet: s, FilePut: s, FileCmd: s, FileList: s}
}

func (s tappedSession) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	return serveCall(s, r.Method, r.Filepath, func() (io.ReaderAt, error) { return s.host.Fileread(r) })
}

func (s tappedSession) Filewrite(r *sftp.Request) (io.WriterAt, error) {
	return serveCall(s, r.Method, r.Filepath, func() (io.WriterAt, error) { return s.host.Filewrite(r) })
}

func (s tappedSession) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	return serveCall(s, r.Method, r.Filepath, func() (sftp.ListerAt, error) { return s.host.Filelist(r) })
}

func (s tappedSession) Filecmd(r *sftp.Request) error {
	_, err := serveCall(s, r.Method, r.Filepath, func() (struct{}, error) { return struct{}{}, s.host.Filecmd(r) })
	return err
}
