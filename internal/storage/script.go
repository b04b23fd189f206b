package storage

import (
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

//go:embed *.sh methods/*.sh
var scripts embed.FS

func source(names ...string) string {
	var all []byte
	for _, name := range names {
		text, _ := scripts.ReadFile(name + ".sh") // each is embedded
		all = append(all, text...)
	}
	return string(all)
}

// header returns the definitions that the scripts need for a request.
func (r Request) header() string {
	var s strings.Builder
	stage := "new"
	if r.Op == Check {
		stage = "check"
	}
	fmt.Fprintf(&s, "service=%s stage=%s containers=%s method=%s image=%s state=%s stamp=%s\nplaces() {\n:\n",
		runner.Quote(r.Service), stage, runner.Quote(containersOf(r.Service, r.Replicas)), runner.Quote(string(r.Method)),
		runner.Quote(r.Image), Journals, runner.Quote(r.Stamp))
	for i, p := range r.Places {
		fmt.Fprintf(&s, "place %d %s\n", i, runner.Quote(p.Volume, p.Path))
	}
	s.WriteString("}\n" + source("places"))
	if r.Repository == nil {
		return s.String()
	}
	var mounts, paths []string
	for i, p := range r.Places {
		if len(asFiles(r.Method, []Place{p})) > 0 {
			mounts = append(mounts, fmt.Sprintf(`--volume "$dir/place%d:$below"%s"$readonly"`, i, runner.Quote(p.Saved)))
			paths = append(paths, p.Saved)
		}
	}
	if takes := r.Snapshot == nil; takes && r.Method.Dumps() && len(paths) > 0 {
		s.WriteString("beside_dump=yes\n")
		mounts, paths = append(mounts, `--volume "$dir/dump:`+SavedDump+`:ro"`), append(paths, SavedDump)
	}
	fmt.Fprintf(&s, "restic_in() { restic_with %s \"$restic\" \"$@\"; }\nsave_places() { save %s </dev/null; }\n",
		strings.Join(mounts, " "), runner.Quote(paths...))
	return s.String() + r.Repository.credentials() + source("restic")
}

// script returns all that a VM runs for a request. It may hold secrets.
func (r Request) script(logins string) (string, error) {
	if r.Repository != nil {
		r.URL = r.Repository.URL
	}
	description, _ := json.Marshal(r) // it holds only text and numbers
	body, err := r.body()
	return fmt.Sprintf(`# %s
set -e
umask 077
%s%s%s
container=$stage.$service
dir=$(mktemp -d /run/orca-data.XXXXXX)
trap 'rm -rf "$dir"' EXIT
trap 'exit 1' HUP PIPE TERM
cd "$dir"
%s
`, description, logins, r.header(), source("scratch"), body), err
}

func (r Request) body() (string, error) {
	switch r.Op {
	case Fetch, Check, Convert:
		return r.filling()
	case Swap:
		discard := map[bool]string{true: "each drop_old\n"}[r.Discard]
		return "lock\numask 022\neach bar\neach exchange\neach unbar\n" + discard + `rm -f "$state/.$service.$stamp".*`, nil
	case Take:
		thin := map[bool]string{true: "\nalone forget --host \"$service\" --group-by host --tag replaced --keep-last 5"}
		return "take " + string(r.Reason) + thin[r.Reason == resource.Replaced], nil
	}
	return map[Op]string{
		Inspect: "if [ -n \"$(running)\" ]; then echo running; else echo stopped; fi\neach print_empty",
		Measure: "each print_size",
		Room:    "each print_room",
		Send:    "each pack",
		ListOld: "each print_live",
		ListNew: "each print_new",
		Reserve: "each bar",
		Init:    "lock\nreach or-not\n[ $reached = 0 ] || restic --quiet init </dev/null",
		Receive: "begin\neach unpack\ncat >/dev/null",
		Clear:   "clear_away\nlock\neach drop_new",
		Halt:    "systemctl stop orca.service orca-agent.service 2>/dev/null || true\nrunning | xargs -r docker stop -t 30",
		Revive:  "systemctl start orca.service 2>/dev/null || systemctl start orca-agent.service",
	}[r.Op], nil
}

// filling returns the body of an Op that makes data ready.
func (r Request) filling() (string, error) {
	lines := []string{"begin"}
	if r.Op == Check {
		lines = []string{"begin", `trap 'clear_away; each drop_new; rm -rf "$dir"' EXIT`}
	}
	if r.Snapshot != nil {
		lines = append(lines, "reach needed")
		var includes []string
		for _, p := range asFiles(r.Method, r.Places) {
			includes = append(includes, "--include", escapeGlob(p.Saved))
		}
		if len(includes) > 0 {
			lines = append(lines, runner.Quote(append([]string{"fetch", r.Snapshot.ID}, includes...)...))
		}
	}
	if r.Scratch == nil {
		return strings.Join(lines, "\n"), nil
	}
	definitions, err := r.Scratch.definitions(r)
	switch {
	case r.Op == Convert:
		lines = append(lines, "start_scratch create_former former", "load_from dump_former", `stop_scratch "$container.former"`)
	case r.Method.Dumps():
		lines = append(lines, "load_from fetch_dump "+runner.Quote(r.Snapshot.ID))
	default:
		lines = append(lines, "start_scratch create scratch")
	}
	return definitions + strings.Join(lines, "\n"), err
}

func escapeGlob(path string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(path)
}

// Backup returns the task by which a VM saves a service's places on a schedule.
func Backup(name string, replicas int, places []Place, how resource.Saving, repository *Repository) runner.Task {
	r := Request{
		Op: Take, Service: name, Replicas: replicas, Places: asFiles(how.Method, places), Method: how.Method, Repository: repository,
	}
	keep := fmt.Sprintf("--keep-last %d --keep-hourly %d --keep-daily %d --keep-weekly %d --keep-monthly %d",
		how.Keep.Last, how.Keep.Hourly, how.Keep.Daily, how.Keep.Weekly, how.Keep.Monthly)
	t := runner.Task{Address: resource.KindBackup.Address(name), Timeout: 12 * time.Hour, Tidy: "start_again\nleave_nothing"}
	t.Definitions, t.Work = r.header()+verbs(how), "take good\nthin "+keep
	r.Places, r.URL = places, repository.URL
	t.Fingerprint, t.Schedule = "backup", how.Schedule
	t.Details, _ = json.Marshal(Timed{r, how.Keep})
	if name == resource.ControllerHome {
		t.Work += "\nalone prune --max-unused 10%" // once for all, since it takes long and keeps every backup waiting
	} else {
		t.Needs = []string{name}
	}
	return t
}

// Timed is what the task of a backup says of itself.
type Timed struct {
	Request
	Keep resource.Keep `json:"keep"`
}
