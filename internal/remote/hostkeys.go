package remote

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"yourplatform.com/orca/internal/resource"
)

// HostKeys decides which keys are those of the environment's VMs.
//
// The environment's file lists each under <cluster>-<vm>, since an address can
// change, and a private one means another machine in each network. A VM that is
// not listed so is looked up by its address, there and in the user's own file.
type HostKeys struct {
	Cluster string
	// File is the environment's known_hosts, and Save replaces its content.
	File string
	Save func([]byte) error
	// Others are more files to trust.
	Others []string
	// Console, if set, returns a VM's console log.
	Console func(ctx context.Context, vm string) (string, error)
	// AcceptNew takes a key for which nothing vouches. Otherwise Ask decides.
	AcceptNew bool
	Ask       func(ctx context.Context, question string) error
	Log       func(line string)

	mu      sync.Mutex
	rebuilt map[string]bool
}

// Alias returns the name under which the environment's file lists a VM.
func (h *HostKeys) Alias(vm string) string { return strings.ToLower(h.Cluster + "-" + vm) }

type unknownKey struct{ key ssh.PublicKey }

func (*unknownKey) Error() string { return "unknown host key" }

// A refusedKey is an error that waiting would not cure.
type refusedKey struct{ error }

// known returns the check for a name in some files, and the keys that they list for it.
func known(name string, files ...string) (func(ssh.PublicKey) error, []knownhosts.KnownKey, error) {
	files = slices.DeleteFunc(files, func(file string) bool { _, err := os.Stat(file); return errors.Is(err, fs.ErrNotExist) })
	callback, err := knownhosts.New(files...)
	if err != nil {
		return nil, nil, err
	}
	check := func(key ssh.PublicKey) error { return callback(name, &net.TCPAddr{}, key) }
	// The only way to learn what is listed is to offer a key that is not.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if listed, ok := errors.AsType[*knownhosts.KeyError](check(nobody)); ok {
		return check, listed.Want, nil
	}
	return check, nil, nil
}

// Listed reports whether the environment's file has a VM under its alias.
func (h *HostKeys) Listed(vm string) bool {
	_, listed, _ := known(h.Alias(vm)+":22", h.File)
	return len(listed) > 0
}

// checker returns the callback for a VM, and the algorithms to ask for. A server
// has keys of several types, and must show the one that is on record.
func (h *HostKeys) checker(vm, address string) (ssh.HostKeyCallback, []string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	check, listed, err := known(h.Alias(vm)+":22", h.File)
	if err == nil && len(listed) == 0 && !h.rebuilt[vm] {
		check, listed, err = known(address, append([]string{h.File}, h.Others...)...)
	}
	var algorithms []string
	for _, k := range listed {
		if k.Key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			algorithms = append(algorithms, k.Key.Type())
		}
	}
	algorithms = append(algorithms, ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoRSASHA512)
	return func(_ string, _ net.Addr, key ssh.PublicKey) error {
		err := check(key)
		switch _, mismatch := errors.AsType[*knownhosts.KeyError](err); {
		case err == nil:
			return nil
		case !mismatch:
			return &refusedKey{err}
		case len(listed) == 0:
			return &unknownKey{key}
		}
		problem := fmt.Errorf("its host key has changed, to %s", ssh.FingerprintSHA256(key))
		remedy := fmt.Sprintf("If the server has been rebuilt, remove line %d of %s.", listed[0].Line, listed[0].Filename)
		return &refusedKey{resource.Hint(problem, "Someone may be intercepting the connection. "+remedy)}
	}, algorithms, err
}

var (
	consoleBlock = regexp.MustCompile(`(?s)-----BEGIN SSH HOST KEY KEYS-----(.*?)-----END SSH HOST KEY KEYS-----`)
	// cloud-init says this after it has printed the keys, if it prints them.
	bootFinished = regexp.MustCompile(`Cloud-init v\. \S+ finished at`)
	errNoKeysYet = errors.New("its console log shows no host key yet")
	errNoConsole = errors.New("its console log cannot be read")
)

// console returns a VM's console log. Not every cloud has one, and a server whose SSH
// answers has long since printed something.
func (h *HostKeys) console(ctx context.Context, vm string) (string, error) {
	if h.Console == nil {
		return "", errNoConsole
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	log, err := h.Console(ctx, vm)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoConsole, err)
	} else if strings.TrimSpace(log) == "" {
		return "", errNoConsole
	}
	return log, nil
}

// learn records a key that nothing lists, if something vouches for it. cloud-init
// prints a server's keys to its console when it has finished, and that comes to
// us from Nova, not over the connection in question. With patience, a log
// that may yet show them is errNoKeysYet or errNoConsole.
func (h *HostKeys) learn(ctx context.Context, vm string, key ssh.PublicKey, patient bool) error {
	log, unread := h.console(ctx, vm)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	fingerprint, line := ssh.FingerprintSHA256(key), knownhosts.Line([]string{h.Alias(vm)}, key)
	blocks, source := consoleBlock.FindAllStringSubmatch(log, -1), "its console log"
	switch {
	case len(blocks) > 0:
		if !slices.Contains(strings.Fields(blocks[len(blocks)-1][1]), strings.Fields(line)[2]) {
			problem := fmt.Errorf("its host key %s is not among those in its console log", fingerprint)
			return &refusedKey{resource.Hint(problem, "Someone may be intercepting the connection.")}
		}
	case h.AcceptNew:
		source = "--accept-new-host-keys"
	case patient && unread != nil:
		return unread
	case patient && !bootFinished.MatchString(log):
		return errNoKeysYet
	default:
		source = "your answer"
		if err := h.Ask(ctx, fmt.Sprintf("Nothing vouches for the host key of %s, %s. Trust it?", vm, fingerprint)); err != nil {
			err = fmt.Errorf("its host key %s is unknown", fingerprint)
			if unread != nil && h.Console != nil {
				err = fmt.Errorf("%w, and %w", err, unread)
			}
			return &refusedKey{resource.Hint(err,
				fmt.Sprintf("If that is right, add --accept-new-host-keys, or put this line in %s:\n%s", h.File, line))}
		}
	}
	if err := h.rewrite(vm, line+"\n"); err != nil {
		return &refusedKey{err}
	}
	h.Log(fmt.Sprintf("%s: host key %s, trusted on %s; commit known_hosts", resource.KindVM.Address(vm), fingerprint, source))
	return nil
}

// Forget drops the key of a VM that is about to be built anew.
func (h *HostKeys) Forget(vm string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.rebuilt == nil {
		h.rebuilt = map[string]bool{}
	}
	h.rebuilt[vm] = true
	return h.rewrite(vm, "")
}

// rewrite gives a VM's alias this line and no other.
func (h *HostKeys) rewrite(vm, line string) error {
	old, err := os.ReadFile(h.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var text []byte
	for other := range bytes.Lines(old) {
		if !bytes.HasPrefix(other, []byte(h.Alias(vm)+" ")) {
			text = append(append(text, bytes.TrimSuffix(other, []byte("\n"))...), '\n')
		}
	}
	text = append(text, line...)
	if bytes.Equal(text, old) {
		return nil
	}
	return h.Save(text)
}
