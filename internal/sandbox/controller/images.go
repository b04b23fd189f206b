package controller

import (
	"errors"
	"maps"
	"slices"
)

// Images returns those that the node has.
func (d Docker) Images() []string {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	return slices.Sorted(maps.Keys(d.c.machine(d.hostname).images))
}

// Pull fetches an image, whether or not the node has it.
func (d Docker) Pull(image string) error {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	return d.c.download(d.c.machine(d.hostname), image)
}

// Load gives the node an image, whatever its registry does.
func (d Docker) Load(image string) {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	d.c.machine(d.hostname).load(image)
}

func (n *node) load(image string) {
	if n.images == nil {
		n.images = map[string]bool{}
	}
	n.images[image] = true
}

// RemoveImage refuses one that a container has.
func (d Docker) RemoveImage(image string) error {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	n := d.c.machine(d.hostname)
	if slices.ContainsFunc(d.c.containersOn(n), func(k *container) bool { return k.Image == image }) {
		return errors.New("conflict: a container is using its referenced image")
	}
	delete(n.images, image)
	return nil
}
