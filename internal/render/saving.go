package render

import (
	"cmp"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// A service's backup table has two owners. enabled and pre_hook are the controller's, and are sent. The rest is ours and
// never reaches the Spec, so that turning backups on restarts nothing.
//
// One manifest serves several environments, and one without [backup] may well take a volume or a mount away. So what is
// wrong in itself is an error everywhere, and what does not fit the service is one only where backups are made.

// readBackup divides a service's backup table between its Spec and its Saving.
func (r *renderer) readBackup(s *service) {
	in, n := cmp.Or(s.in.Backup, new(tree.ServiceBackup)), s.node.Get("backup")
	theirs := n.Has("enabled") || n.Has("pre_hook")
	ours := len(n.Without("enabled").Without("pre_hook").Keys()) > 0
	if theirs || n != nil && !ours {
		s.Backup = &resource.Backup{Enabled: in.Enabled, PreHook: in.PreHook}
	}
	backups := r.env.Backups
	if backups == nil && !ours {
		return
	}
	base := cmp.Or(backups, new(resource.Backups))
	how := &resource.Saving{
		Method:   cmp.Or(in.Method, resource.ByFiles),
		Mounts:   r.savedMounts(s, in.Paths),
		Dump:     r.backupCommand(s, "dump", in.Dump),
		Load:     r.backupCommand(s, "load", in.Load),
		Schedule: r.scheduleOver(base.Schedule, n, in.Schedule, in.Timezone),
		Keep:     r.keepOver(base.Keep, n, in.Keep),
	}
	// An overlay turns one service's backup off with a single key, whatever else the manifest has.
	if turnedOff := how.Method == resource.NoBackup && r.overlay.Has("service", s.Name, "backup", "method"); !turnedOff {
		r.checkMethodKeys(n, how.Method, in.Paths)
	}
	if s.Volume != nil || len(how.Mounts) > 0 {
		s.Saving = how
	}
	if backups == nil {
		how.Schedule, how.Keep = resource.Schedule{}, resource.Keep{}
		return
	}
	r.checkMethodFits(s, how.Method, in.Paths)
}

// backupCommand returns the words of dump or load.
func (r *renderer) backupCommand(s *service, key string, written tree.Words) (words []string) {
	n := s.node.Get("backup", key)
	if n == nil || written == nil {
		return nil
	}
	for i, word := range written {
		expanded, ok := r.expand(string(word), s.node.ItemAt(i, "backup", key), scope{vm: s.machine})
		if !ok {
			return nil
		}
		words = append(words, string(expanded))
	}
	if len(words) == 0 || strings.TrimSpace(words[0]) == "" {
		r.errorf(n.Pos, "backup.%s is empty", key).Fix("Give a list of words, or one string for sh -c.")
	}
	if n.Kind == tree.String {
		return append([]string{"sh", "-c"}, words...)
	}
	return words
}

// checkMethodKeys reports the keys that a method lacks, or has no use for.
func (r *renderer) checkMethodKeys(table *tree.Node, method resource.Method, paths []string) {
	const unsetHint = "An overlay removes a key with unset."
	known := method.Dumps() || slices.Contains([]resource.Method{resource.ByFiles, resource.ByStopping, resource.NoBackup}, method)
	given := slices.DeleteFunc([]string{"dump", "load"}, func(key string) bool { return !table.Has(key) })
	switch {
	case !known:
	case method == resource.ByCommand && len(given) < 2:
		r.errorf(table.At("method"), `method "command" needs both backup.dump and backup.load`).
			Fix("dump writes the data to standard output, and load reads it from standard input. Both run in the container.")
	case method != resource.ByCommand && len(given) > 0:
		r.errorf(table.At(given[0]), "backup.%s has no effect with method %q", given[0], method).
			Fix(`Set backup.method = "command", or remove dump and load. %s`, unsetHint)
	}
	if method == resource.NoBackup && len(paths) > 0 {
		r.errorf(table.At("paths"), `backup.paths has no effect with method "none" (%s)`, table.At("method")).
			Fix("Remove one of the two. %s", unsetHint)
	}
}

// checkMethodFits reports a method that cannot take this service's data, or would take it badly.
func (r *renderer) checkMethodFits(s *service, method resource.Method, paths []string) {
	at := s.node.At("backup", "method")
	// What [defaults] says is meant for the services that it fits.
	isOwn := func(key string) bool {
		return s.node.Has("backup", key) && s.node.At("backup", key) != r.overlay.At("defaults", "backup", key)
	}
	own := slices.DeleteFunc([]string{"method", "schedule", "timezone", "keep"}, func(key string) bool { return !isOwn(key) })
	hasData := s.Volume != nil || len(paths) > 0
	database, isDatabase := resource.DatabaseOf(s.Image)
	switch {
	case method.Dumps() && s.Volume == nil:
		r.errorf(at, "method %q needs a volume, and %s has none", method, s.Name).
			Fix(`Give it one. For data in a mount, use method "stopped" with backup.paths.`)
	case method.Dumps() && s.Count() > 1:
		r.errorf(at, "method %q dumps one container, and %s has %d (%s)", method, s.Name, s.Count(), s.node.At("replicas")).
			Fix("Keep replicas at 1.")
	case len(own) > 0 && !hasData && (method == resource.ByFiles || method == resource.ByStopping):
		r.warnf(s.node.At("backup", own[0]), "%s has nothing to back up", s.Name).
			Fix("Give it a volume, or name some of its mounts in backup.paths.")
	case !isDatabase || !hasData:
	case method == resource.ByFiles && !isOwn("method"):
		r.warnLiveCopy(s, database)
	case method.Dumps() && method != resource.ByCommand && method != database.Method:
		r.warnf(at, "method %q does not fit the image of %s (%s)", method, s.Name, s.node.At("image")).
			Fix("Set backup.method = %q.", database.Method)
	}
}

func (r *renderer) warnLiveCopy(s *service, database resource.Database) {
	at, better := s.node.At("volume"), database.Method
	if s.Volume == nil {
		at = s.node.At("backup", "paths")
	}
	if s.Volume == nil || s.Count() > 1 { // a dump would be refused
		better = resource.ByStopping
	}
	r.warnf(at, "the files of %s would be copied while the database writes to them, and might not restore", s.Name).
		Fix(`Set backup.method = %q. To have them copied all the same, write backup.method = "files".`, better)
}
