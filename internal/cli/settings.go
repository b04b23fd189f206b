package cli

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/transport"
)

func (a *App) transportOptions() transport.Options {
	options := transport.Options{Backoff: a.Pace, AllowPlain: a.allowPlain}
	if a.verbose {
		options.Log = func(line string) { a.log.Printf("%s\n", a.redactor.Redact(line)) }
	}
	return options
}

// credential reads a variable that must not be shown.
func (a *App) credential(name string) secret.Value {
	value := secret.New(strings.TrimSpace(a.Getenv(name)))
	a.redactor.Add(value)
	return value
}

// stateDir returns the folder for what this machine has to remember, or "".
func (a *App) stateDir() string {
	if dir := a.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir
	} else if home := a.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local", "state")
	}
	return ""
}

func unset(name, hint string) error { return resource.Hint(fmt.Errorf("%s is not set", name), hint) }

// checkURL checks a variable that holds an address. None has a default.
func checkURL(name, address, what string) (string, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		return "", unset(name, "Set it to the address of "+what+".")
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", resource.Hint(fmt.Errorf("%s is not a URL", name), "Write it as http://host:port or https://host.")
	}
	return address, nil
}
