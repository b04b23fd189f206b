package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (r *renderer) readImage(s *service) {
	sources := slices.DeleteFunc([]string{"image", "build", "module"}, func(key string) bool { return !s.node.Has(key) })
	if len(sources) > 1 {
		r.errorf(s.node.At(sources[1]), "the service has both %s (%s) and %s", sources[0], s.node.At(sources[0]), sources[1]).
			Fix("Keep one. An overlay removes a key with unset.")
	}
	if s.node.Has("image") {
		r.settleImage(s, s.node.At("image"))
	}
}

// settleImage lays a pin over the image that is written at a place, and checks the result.
func (r *renderer) settleImage(s *service, at diag.Pos) {
	tag, digest, ok := r.parseImage(s.Image, at)
	s.Unpinned = s.Image
	if pin, pinned := r.pins[s.Name]; pinned && ok {
		if pin.From != "" && pin.From != s.Image && !r.tree.Mending {
			const stale = "the pin of %s is stale: it was made from %s, and %s now says %s"
			r.warnf(r.pinsNode.At(s.Name), stale, s.Name, pin.From, at, s.Image).
				Fix("The pin wins. To follow the tree, run `orca pin --env %s %s`.", r.env.Name, s.Name)
		}
		s.Image, at = pin.Image, r.pinsNode.At(s.Name, "image")
		tag, digest, ok = r.parseImage(s.Image, at)
	}
	if host, _, _ := strings.Cut(s.Image, "/"); ok && host != resource.DockerHub && r.settings.Registry[resource.DockerHub].Password != "" {
		ref, _ := reference.ParseNormalizedNamed(s.Image)
		if reference.Domain(ref) == resource.DockerHub && !resource.IsPlaceholder(s.Image) {
			r.warnf(at, "the controller pulls %q without the login for %s", s.Image, resource.DockerHub).
				Fix("It goes by the host in the image's name. Write %q.", ref.String())
		}
	}
	const sameTag = "Name a version, or pin it: a new image behind the same tag is never deployed."
	switch {
	case !ok:
	case resource.IsPlaceholder(s.Image):
		s.Held = "its image is a placeholder"
	case digest != "" || r.tree.Mending:
	case r.env.RequireDigests:
		r.errorf(at, "the image of %s has no digest, which require_digests asks for", s.Name).
			Fix("Run `orca pin --env %s --missing`.", r.env.Name)
	case tag == "":
		r.warnf(at, "image %q has no tag", s.Image).Fix(sameTag)
	case tag == "latest":
		r.warnf(at, "image %q has the tag latest", s.Image).Fix(sameTag)
	}
}

func (r *renderer) parseImage(image string, at diag.Pos) (tag, digest string, ok bool) {
	ref, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		r.errorf(at, "image %q is not valid: %v", image, err).
			Fix("Write [registry/]name:tag or name@sha256:..., with the name in lower case.")
		return "", "", false
	}
	if t, ok := ref.(reference.Tagged); ok {
		tag = t.Tag()
	}
	_, digest, _ = strings.Cut(image, "@")
	return tag, digest, true
}

func (r *renderer) checkPins() {
	for name := range r.pins {
		s := cmp.Or(r.services[name], r.jobContainer(name))
		if (s == nil || s.Unpinned == "") && !r.tree.Unreadable[name] && !r.tree.Mending {
			r.warnf(r.pinsNode.At(name), "the pin of %s matches no image of this environment", name).
				Fix("Delete the line from %s.", tree.PinsFile(r.env.Name))
		}
	}
}
