package host

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// dfTimeout is for a disk that hangs.
const dfTimeout = 20 * time.Second

// dfLine is the end of what `df -Pk` prints: KiB in all, used and available, a percentage, and the mount point.
var dfLine = regexp.MustCompile(`\s\d+\s+(\d+)\s+(\d+)\s+\d+%\s+(.*)\n$`)

// Disks returns how full a VM's root disk and its volumes are. A VM that does not answer is not tried again in this run.
func (p *Provider) Disks(ctx context.Context, vm *resource.VM) ([]resource.Disk, error) {
	conn, err := p.cfg.Pool.Conn(ctx, vm.Name)
	if errors.Is(err, remote.ErrUnreachable) {
		p.run.Facts.Miss(vm.Name, resource.Gap{State: resource.Unreadable, Why: err})
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dfTimeout, fmt.Errorf("df has not ended after %s", dfTimeout))
	defer cancel()
	var disks []resource.Disk
	for _, v := range append([]resource.Volume{{Mount: "/"}}, vm.Volumes...) {
		if v.Mount == "" {
			continue
		}
		out, err := conn.Run(ctx, "df", "-Pk", v.Mount)
		if err != nil {
			return disks, err
		}
		figures := dfLine.FindStringSubmatch(out)
		if figures == nil {
			return disks, errors.New("df printed no figures for " + v.Mount)
		}
		disk := resource.Disk{Volume: v.Name, Path: v.Mount, Mounted: v.Mount == "/" || figures[3] != "/"}
		if disk.Mounted {
			disk.Used, disk.Free = kibibytes(figures[1]), kibibytes(figures[2])
		}
		disks = append(disks, disk)
	}
	return disks, nil
}

func kibibytes(digits string) resource.Memory {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return resource.Memory(n) * resource.KiB
}
