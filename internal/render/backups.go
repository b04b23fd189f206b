package render

import (
	"cmp"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
	"yourplatform.com/orca/internal/tree"
)

const (
	defaultBackupCron  = "0 2 * * *"
	defaultResticImage = "restic/restic:0.18.1"
	// oldestRestic is the first whose exit status tells a wrong password from a missing repository.
	oldestRestic = "0.17.1"
)

// readBackups reads the overlay's [backup].
func (r *renderer) readBackups() {
	in, n := r.settings.Backup, r.overlay.Get("backup")
	switch {
	case in == nil:
		return
	case r.env.Local:
		r.errorf(n.Pos, "a local environment cannot have [backup]").Fix("Remove the table, or local = true.")
		return
	case !r.overlay.Has("ssh"):
		r.errorf(n.Pos, "[backup] needs [ssh]").Fix("Add that table: backups are made on the VMs, by timers that orca puts there.")
	}
	r.env.Backups = &resource.Backups{
		URL:       r.repositoryURL(n, in.URL),
		Endpoint:  r.endpoint(n, in.Endpoint),
		Region:    in.Region,
		AccessKey: r.backupCredential(n, "access_key", in.AccessKey),
		SecretKey: r.backupCredential(n, "secret_key", in.SecretKey),
		Password:  r.backupCredential(n, "password", in.Password),
		Image:     r.resticImage(n, in.Image),
		Schedule:  r.scheduleOver(resource.Schedule{Cron: defaultBackupCron, Zone: "UTC"}, n, in.Schedule, in.Timezone),
		Keep:      r.keepOver(resource.Keep{Daily: 7, Weekly: 4, Monthly: 6}, n, in.Keep),
	}
	if in.Region != "" {
		r.checkName(n.At("region"), "a region", in.Region)
	}
}

// plainPath matches what restic and we are sure to take for the same place.
var plainPath = regexp.MustCompile(`^s3://[\w./-]+$`)

func (r *renderer) repositoryURL(table *tree.Node, address string) string {
	bucket, prefix, ok := store.ParseBucket(address)
	valid := ok && plainPath.MatchString(address) && (prefix == "" || fs.ValidPath(prefix))
	if table.Has("url") && !valid {
		r.errorf(table.At("url"), "the url of [backup] is not that of a bucket").
			Fix(`Write "s3://bucket/prefix", in letters, digits, -, _ and . only. The server goes in endpoint.`)
	}
	return "s3://" + path.Join(bucket, prefix, r.env.Cluster)
}

func (r *renderer) endpoint(table *tree.Node, address string) string {
	address = strings.TrimRight(address, "/")
	u, err := url.Parse(address)
	valid := err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != "" && address == u.Scheme+"://"+u.Host
	if table.Has("endpoint") && !valid {
		r.errorf(table.At("endpoint"), "endpoint is not the URL of a server").
			Fix(`Write "https://objectstorage.example.com", without credentials or a path. The bucket goes in url.`)
	}
	return address
}

func (r *renderer) backupCredential(table *tree.Node, key string, text resource.Text) resource.Text {
	value := r.credential(text, table.At(key))
	if table.Has(key) && value == "" {
		r.errorf(table.At(key), "%s is empty", key).Fix("Write ${secrets.BACKUP_%s}.", strings.ToUpper(key))
	}
	return value
}

// backupSecretAt returns the place where [backup] refers to a secret.
func (r *renderer) backupSecretAt(name string) diag.Pos {
	switch b := r.env.Backups; {
	case slices.Contains(resource.SecretNames(b.AccessKey), name):
		return r.overlay.At("backup", "access_key")
	case slices.Contains(resource.SecretNames(b.SecretKey), name):
		return r.overlay.At("backup", "secret_key")
	}
	return r.overlay.At("backup", "password")
}

func (r *renderer) resticImage(table *tree.Node, image string) string {
	if !table.Has("image") {
		image = defaultResticImage
	}
	at := table.At("image")
	tag, digest, ok := r.parseImage(image, at)
	release, _, _ := strings.Cut(tag, "-")
	switch version, err := semver.NewVersion(release); {
	case !ok:
	case err == nil && version.LessThan(semver.MustParse(oldestRestic)):
		r.errorf(at, "orca cannot work with restic %s", tag).Fix("Name %s or a later release, or remove image.", oldestRestic)
	case digest != "" || r.tree.Mending:
	case r.env.RequireDigests:
		r.errorf(at, "the image of restic has no digest, which require_digests asks for").
			Fix(`Set image = "%s@sha256:..." under [backup], with the digest that its registry shows.`, image)
	case cmp.Or(tag, "latest") == "latest":
		r.warnf(at, "image %q names no version", image).Fix("Name one, or each VM keeps whichever it has pulled first.")
	}
	return image
}

// scheduleOver returns base, with the schedule and the timezone of a table where it has them.
func (r *renderer) scheduleOver(base resource.Schedule, table *tree.Node, cron, zone string) resource.Schedule {
	if table.Has("schedule") {
		base.Cron = r.readSchedule(table, cron, "").Cron
	}
	if table.Has("timezone") {
		base.Zone = r.readSchedule(table, defaultBackupCron, zone).Zone
	}
	return base
}

// keepOver returns the keep of a table, or base if it has none.
func (r *renderer) keepOver(base resource.Keep, table *tree.Node, keep *resource.Keep) resource.Keep {
	if keep == nil {
		return base
	}
	n := table.Get("keep")
	misread := slices.ContainsFunc(n.Keys(), func(key string) bool { return n.Get(key).Text != "0" })
	if *keep == (resource.Keep{}) && n.Kind == tree.Table && !misread {
		r.errorf(n.Pos, "keep would keep no snapshot").Fix("Give last, hourly, daily, weekly or monthly a number above 0, or remove keep.")
	}
	return *keep
}

// counts returns the keys of a keep table that keep something.
func counts(k resource.Keep) map[string]int {
	all := map[string]int{"last": k.Last, "hourly": k.Hourly, "daily": k.Daily, "weekly": k.Weekly, "monthly": k.Monthly}
	maps.DeleteFunc(all, func(_ string, count int) bool { return count == 0 })
	return all
}
