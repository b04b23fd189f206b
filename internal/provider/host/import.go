package host

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// Claim implements resource.Importer, for the files that are in a bundle's way.
func (p *Provider) Claim(_ context.Context, a resource.Address, _ string) ([]resource.Notice, error) {
	for _, h := range p.hosts {
		for _, b := range p.bundles(h, new(resource.Diff)) {
			if b.address != a || b.service != "" || a.Kind() == resource.KindController {
				continue
			}
			var claimed resource.Diff
			e := h.listed[a]
			for _, name := range b.entry.Files {
				if h.files[name] != nil && !slices.Contains(e.Files, name) {
					e.Files, e.Adopted = append(e.Files, name), append(e.Adopted, name)
					claimed.Noticef(a, "%s, whose content the next apply replaces", name)
				}
			}
			h.list.Bundles[a] = e
			h.listed, p.claimed = maps.Clone(h.list.Bundles), append(p.claimed, h)
			return claimed.Notices, nil
		}
	}
	return nil, fmt.Errorf("the tree asks for no %s that could be taken over", a)
}

// Mark implements resource.Importer.
func (p *Provider) Mark(ctx context.Context) error {
	for _, h := range p.claimed {
		w, err := p.writer(ctx, h, func(string) {})
		if err == nil {
			err = w.saveList()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
