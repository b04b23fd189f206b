package hosts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kballard/go-shellquote"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/restic"
	"yourplatform.com/orca/internal/sandbox/bucket"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/storage"
)

// The scripts of package storage are not executed. The request that heads each is read, and
// carried out on the files of the Disk. A dump is the files of the volume under another name.

// A folder is some files, by their path within it.
type folder map[string]string

// hoard is what a host has of data beyond its files.
type hoard struct {
	mu    sync.Mutex
	ready map[string]folder // by place
	// barred has the places that no container can use, and so none writes to.
	barred map[string]bool
	room   int64
}

// SetRoom says how many bytes the host's disks have free.
func (h *Host) SetRoom(bytes int64) {
	h.hoard.mu.Lock()
	defer h.hoard.mu.Unlock()
	h.hoard.room = bytes
}

// Staged counts the places for which data has been made ready, and is not in use.
func (h *Host) Staged() int {
	h.hoard.mu.Lock()
	defer h.hoard.mu.Unlock()
	return len(h.hoard.ready)
}

// FolderOf returns where a host has the files of a volume.
func FolderOf(volume string) string { return volumeSource(volume) }

func dirOf(p storage.Place) string {
	if p.Volume != "" {
		return FolderOf(p.Volume)
	}
	return p.Path
}

func (h *Host) folderAt(dir string) folder {
	files := folder{}
	for _, name := range h.Files() {
		if rest, inside := strings.CutPrefix(name, dir+"/"); inside {
			files[rest], _ = h.Read(name)
		}
	}
	return files
}

func (h *Host) putFolder(dir string, files folder) {
	h.RemoveAll(dir)
	for name, text := range files {
		h.Write(dir+"/"+name, text)
	}
}

func (f folder) size() (bytes int64) {
	for _, text := range f {
		bytes += int64(len(text))
	}
	return bytes
}

func isDataCommand(words []string) bool { return len(words) == 7 && words[2] == storage.Reader }

// serveData carries out the request in a command's input.
func (s tappedSession) serveData(words []string, stream io.Reader) (string, error) {
	length, _ := strconv.Atoi(words[6])
	script := make([]byte, length)
	var r storage.Request
	if _, err := io.ReadFull(stream, script); err != nil {
		return "", err
	} else if err := json.NewDecoder(strings.NewReader(strings.TrimPrefix(string(script), "# "))).Decode(&r); err != nil {
		return "", err
	}
	line := strings.Join(words[3:6], " ")
	return serveCall(s, Exec, line, func() (string, error) {
		if err := s.host.note(line); err != nil {
			return "", err
		}
		var archive folder
		if r.Op == storage.Receive {
			if err := json.NewDecoder(stream).Decode(&archive); err != nil {
				return "", errors.New("tar: Unexpected EOF in archive")
			}
		}
		return s.host.handle(r, string(script), archive)
	})
}

// startWriting has each container that runs write something to the places that are still empty.
func (h *Host) startWriting(r storage.Request) (runs bool) {
	for _, c := range h.network.world.Docker(h.Name).List() {
		if c.Service != r.Service || c.State != controller.Running {
			continue
		}
		for _, p := range r.Places {
			mounts := p.Volume == c.Volume && p.Volume != "" || slices.ContainsFunc(c.Mounts, func(m string) bool {
				return strings.HasPrefix(m, p.String()+":")
			})
			if mounts && !h.hoard.barred[p.String()] && len(h.folderAt(dirOf(p))) == 0 {
				h.Write(dirOf(p)+"/first-start", "a simulated container of "+c.Image+" has written this\n")
			}
		}
		runs = true
	}
	return runs
}

func (h *Host) handle(r storage.Request, script string, archive folder) (string, error) {
	h.hoard.mu.Lock()
	defer h.hoard.mu.Unlock()
	runs := h.startWriting(r)
	switch r.Op {
	case storage.Init, storage.Take, storage.Fetch, storage.Check:
		return "", h.withRestic(r, script, runs)
	case storage.Halt, storage.Revive:
		h.halt(r)
		return "", nil
	}
	var out strings.Builder
	if r.Op == storage.Inspect {
		fmt.Fprintln(&out, map[bool]string{true: "running", false: "stopped"}[runs])
	}
	for _, p := range r.Places {
		live, name := h.folderAt(dirOf(p)), p.String()
		switch r.Op {
		case storage.Inspect:
			fmt.Fprintln(&out, map[bool]string{true: "empty", false: "full"}[len(live) == 0])
		case storage.Measure:
			fmt.Fprintln(&out, live.size())
		case storage.Room:
			fmt.Fprintln(&out, 1, h.hoard.room)
		case storage.Send:
			_ = json.NewEncoder(&out).Encode(live)
		case storage.ListOld:
			fmt.Fprintln(&out, resource.Digest(fmt.Sprint(live)))
		case storage.ListNew:
			fmt.Fprintln(&out, resource.Digest(fmt.Sprint(h.hoard.ready[name])))
		case storage.Reserve:
			h.bar(p, true)
		case storage.Receive:
			h.hoard.ready[name] = archive
		case storage.Convert:
			h.hoard.ready[name] = live
		case storage.Clear:
			delete(h.hoard.ready, name)
		case storage.Swap:
			if runs && h.hoard.ready[name] != nil {
				return "", errors.New("orca: the data was to be exchanged under a container that runs")
			}
			h.exchange(r, p, live)
		default:
			return "", fmt.Errorf("%s is not simulated", r.Op)
		}
	}
	return out.String(), nil
}

func (h *Host) exchange(r storage.Request, p storage.Place, live folder) {
	if ready := h.hoard.ready[p.String()]; ready != nil {
		if old := p.Path + ".orca-data-old-" + r.Stamp; !r.Discard && p.Volume == "" {
			h.putFolder(old, live)
		} else if !r.Discard {
			h.putFolder(FolderOf("old."+p.Volume+"."+r.Stamp), live)
		}
		h.putFolder(dirOf(p), ready)
	}
	delete(h.hoard.ready, p.String())
	h.bar(p, false)
}

func (h *Host) bar(p storage.Place, barred bool) {
	if h.hoard.barred[p.String()] = barred; p.Volume != "" {
		h.network.world.Docker(h.Name).Bar(p.Volume, barred)
	}
}

// halt stops a service's containers. The controller stays, since its server is about to go.
func (h *Host) halt(r storage.Request) {
	docker := h.network.world.Docker(h.Name)
	for _, c := range docker.List() {
		if c.Service == r.Service && r.Op == storage.Halt {
			docker.Stop(c.ID)
		}
	}
}

var passwordLine = regexp.MustCompile(`(?m)^printf %s (.*) >"\$dir/password"$`)

func (h *Host) withRestic(r storage.Request, script string, runs bool) error {
	words, _ := shellquote.Split(passwordLine.FindStringSubmatch(script)[1])
	repository, err := h.network.world.Bucket().Open(r.URL, words[0])
	switch {
	case r.Op == storage.Init && errors.Is(err, restic.ErrNoRepository):
		return h.network.world.Bucket().Init(r.URL, words[0])
	case errors.Is(err, restic.ErrWrongPassword):
		return errors.New("orca: the password does not open the repository")
	case err != nil:
		return errors.New("orca: there is no repository in the bucket: an apply makes one")
	case r.Op == storage.Init:
		return nil
	case r.Op == storage.Take:
		return h.take(r, repository, runs)
	}
	files, err := repository.Files(r.Snapshot.ID)
	if err != nil || r.Op == storage.Check {
		return err
	}
	for _, p := range r.Places {
		ready := folder{}
		for name, text := range files {
			if rest, inside := strings.CutPrefix(name, p.Saved+"/"); inside {
				ready[rest] = text
			}
		}
		h.hoard.ready[p.String()] = ready
	}
	return nil
}

func (h *Host) take(r storage.Request, repository *bucket.Repository, runs bool) error {
	if r.Method.Dumps() && !runs {
		return fmt.Errorf("orca: %s is not running, so it cannot be dumped", r.Service)
	}
	s := resource.Snapshot{Time: time.Now(), Service: r.Service, Method: r.Method, Image: r.Image, Reason: r.Reason}
	for _, c := range h.network.world.Docker(h.Name).List() {
		if c.Service == r.Service {
			s.Image = cmp.Or(s.Image, c.Image)
		}
	}
	files := map[string]string{}
	for _, p := range r.Places {
		live := h.folderAt(dirOf(p))
		for _, name := range slices.Sorted(maps.Keys(live)) {
			files[p.Saved+"/"+name] = live[name]
		}
		s.Bytes, s.Paths = s.Bytes+live.size(), append(s.Paths, p.Saved)
		if p.Saved == storage.SavedVolume && r.Method.Dumps() {
			s.Paths[len(s.Paths)-1] = storage.SavedDump
		}
	}
	repository.Add(s, files)
	return nil
}

// backUp does the work of a backup's task. It thins nothing out.
func (h *Host) backUp(details []byte, script string) Ending {
	var timed storage.Timed
	err := json.Unmarshal(details, &timed)
	if timed.Reason = resource.Good; err == nil {
		_, err = h.handle(timed.Request, script, nil)
	}
	if err != nil {
		return Ending{Outcome: resource.Failed, Status: 1, Trouble: err.Error()}
	}
	return Ending{Outcome: resource.Succeeded}
}
