package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

const (
	stockFile    = resource.HostDir + "/.images"
	stockVersion = 1
	// versionsKept counts the one that runs.
	versionsKept = 3
)

// A stock is what a VM has on record of its images. No other image is ever removed.
type stock struct {
	store.Format
	// Known has each that a run has needed or replaced, by name or by ID.
	Known []string `json:"known"`
	// Earlier has, by service, those of its healthy versions, the last first.
	Earlier map[string][]string `json:"earlier"`

	conn  *remote.Conn
	files *remote.Files
	read  []byte
}

func (p *Provider) open(ctx context.Context, vm string) (*stock, error) {
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	if err != nil {
		return nil, err
	}
	files, err := conn.Files()
	if err != nil {
		return nil, err
	}
	var s stock
	data, err := files.ReadFile(stockFile, store.MaxSize)
	if err == nil {
		s, err = store.Decode[stock](data, stockVersion)
	}
	// One that is lost or damaged costs only some disk.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, store.ErrDamaged) {
		return nil, fmt.Errorf("%s: %w", stockFile, err)
	}
	if s.FormatVersion, s.conn, s.files = stockVersion, conn, files; s.Earlier == nil {
		s.Earlier = map[string][]string{}
	}
	s.read = store.Encode(s)
	return &s, nil
}

// save writes the stock if it has changed.
func (s *stock) save() error {
	data := store.Encode(s)
	if bytes.Equal(data, s.read) {
		return nil
	} else if err := s.files.MkdirPrivate(resource.HostDir); err != nil {
		return err
	}
	upload := func(draft string) error { return s.files.Upload(draft, bytes.NewReader(data)) }
	return s.files.Install(stockFile, remote.Attributes{Mode: 0o600}, upload)
}

func (s *stock) know(image string) {
	if !slices.Contains(s.Known, image) {
		s.Known = append(s.Known, image)
	}
}

// retire records the image of a version that is about to be replaced.
func (s *stock) retire(service, image string) {
	s.know(image)
	s.Earlier[service] = latest(image, s.Earlier[service])
}

// latest returns an image and the others before it, as far as they are kept.
func latest(image string, earlier []string) []string {
	all := append([]string{image}, slices.DeleteFunc(slices.Clone(earlier), func(other string) bool { return other == image })...)
	return all[:min(len(all), versionsKept)]
}

// IDs is the script that prints the ID of each image that it is given, or a dash.
const IDs = `for image; do docker image inspect --format '{{.Id}}' "$image" 2>/dev/null || echo -; done`

// ids returns those of the images that the VM has.
func (s *stock) ids(ctx context.Context, images []string) (map[string]string, error) {
	out, err := s.conn.Run(ctx, append([]string{"sh", "-c", IDs, "images"}, images...)...)
	lines, ids := strings.Fields(out), map[string]string{}
	if err != nil {
		return nil, err
	} else if len(lines) != len(images) {
		return nil, errors.New("docker has not said which images it has")
	}
	for i, id := range lines {
		if id != "-" {
			ids[images[i]] = id
		}
	}
	return ids, nil
}

// thin removes the known images but for some. One that Docker refuses, since a container has it, is tried again next time.
func (s *stock) thin(ctx context.Context, keep map[string]bool) error {
	if !slices.ContainsFunc(s.Known, func(image string) bool { return !keep[image] }) {
		return s.save()
	}
	ids, err := s.ids(ctx, s.Known)
	if err != nil {
		return err
	}
	keptIDs := map[string]bool{}
	for image, id := range ids {
		keptIDs[id] = keptIDs[id] || keep[image]
	}
	var left []string
	for _, image := range s.Known {
		if !keep[image] && (ids[image] == "" || keptIDs[image]) {
			continue
		} else if !keep[image] {
			if _, err := s.conn.Run(ctx, "docker", "image", "rm", image); err == nil {
				continue
			} else if !remote.Failed(err) {
				return err
			}
		}
		left = append(left, image)
	}
	s.Known = left
	return s.save()
}
