package host

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

const (
	userDataPath = "/var/lib/cloud/instance/user-data.txt"
	// Cloud-init adds a file to this folder for each step that it takes only once,
	// so the folder's time is that of the end of the first boot.
	firstBootPath = "/var/lib/cloud/instance/sem"
)

// readFirstBoot waits for cloud-init, which brings Docker and the volumes, and
// finds out how that went. A server that has our list is past all that.
func (r *reader) readFirstBoot(ctx context.Context) error {
	built := r.run.Facts.Server(r.vm.Name).Built
	if !r.saved {
		out, err := r.await(ctx, "cloud-init", "status", "--wait", "--long")
		exit, ran := errors.AsType[*remote.ExitError](err)
		if err != nil && !ran {
			return err
		}
		// Status 2 is for warnings. And what another's user data does is not for us to judge.
		if built && ran && exit.Status == 1 {
			r.bootFailure = "cloud-init has failed" + bootError(out)
			containers, err := containersOver(ctx, r.conn, r.vm.Name, "orca-")
			if err != nil && !remote.Failed(err) {
				return err
			}
			r.inService = len(containers) > 0 && !r.run.Facts.IsNew(r.vm.Name)
		}
	}
	if !built {
		return nil
	}
	err := r.readFiles(userDataPath, firstBootPath)
	r.run.Facts.SetUserData(r.vm.Name, r.text(userDataPath))
	return err
}

// bootError returns the first error in cloud-init's status, after a colon, or "".
func bootError(status string) string {
	for _, heading := range []string{"\nerrors:\n", "\ndetail:\n"} { // since 23.4, and before
		if _, rest, found := strings.Cut(status, heading); found {
			line, _, _ := strings.Cut(rest, "\n")
			return fmt.Sprintf(": %.200s", strings.TrimLeft(line, "\t -"))
		}
	}
	return ""
}

// await runs a command that only waits, and so is not worth finishing once the run is interrupted.
func (r *reader) await(ctx context.Context, words ...string) (string, error) {
	ctx, cancel := r.run.UntilStopped(ctx)
	defer cancel()
	return r.conn.Run(ctx, words...)
}

func (h *host) checkFirstBoot(d *resource.Diff) {
	switch a := resource.KindVM.Address(h.vm.Name); {
	case h.bootFailure == "":
	case h.inService:
		d.Noticef(a, "it runs containers, but %s", h.bootFailure)
	default:
		d.Block(a, h.bootFailure, fmt.Sprintf("See /var/log/cloud-init-output.log there. Remove the cause and rebuild the server "+
			"with --replace %[1]s. Or finish its setup by hand, and apply once with --exclude %[1]s.", a))
	}
}

// cameWithServer reports whether a file is one that a server of our own making had
// after its first boot. No one's work is lost if that is overwritten.
func (p *Provider) cameWithServer(h *host, f *found) bool {
	boot := h.files[firstBootPath]
	return f.regular && (p.run.Facts.IsNew(h.vm.Name) || boot != nil && !f.modified.After(boot.modified))
}
